/* What the Go side shares with the fake. Each declaration has a twin there, in the same order. */
#pragma once

#include <stdint.h>

enum provider { PROVIDER_MLX5, PROVIDER_RXE, PROVIDER_SIW, PROVIDER_EFA, PROVIDER_UNKNOWN };

enum feature {
	FEATURE_EXTENDED = 1 << 0,
	FEATURE_TIMESTAMPS = 1 << 1,
	FEATURE_MODERATION = 1 << 2,
	FEATURE_ODP = 1 << 3,
	FEATURE_DMABUF = 1 << 4,
	FEATURE_WINDOWS = 1 << 5,
	FEATURE_FLUSH = 1 << 6,
};

enum kind { KIND_CONTEXT, KIND_PD, KIND_MR, KIND_MW, KIND_AH, KIND_CHANNEL, KIND_CQ, KIND_SRQ, KIND_QP, KIND_COUNT };

enum moment { BEFORE_ARM, AFTER_ARM, AFTER_EMPTY_POLL, AFTER_EVENT, MOMENT_COUNT };

enum arm_state { UNARMED, ARMED_SOLICITED, ARMED_ANY };

struct device_config {
	uint64_t provider, features, level_triggered, infiniband, ports, memlock;
};

struct device_stats {
	uint64_t live[KIND_COUNT];
	uint64_t async_raised, async_read, async_acked;
	uint64_t locked_bytes, lock_waits, last_access;
};

struct call_stats {
	uint64_t total, direct;
};

struct cq_stats {
	uint64_t armed, waiting, added, polled, raised, read, acked;
	uint64_t vector, moderation_count, moderation_period;
};

struct qp_stats {
	uint64_t sends_posted, sends_signaled, sends_pending, receives_pending, groups;
};
