/* Names of enum values. They are only numbers here: no test may depend on a library's wording. */
#include <stdio.h>

#include "fake.h"

enum { MAX_VALUE = 32 };

static char numbers[MAX_VALUE][sizeof("value 31")];

__attribute__((constructor)) static void fill_numbers(void)
{
	for (unsigned i = 0; i < MAX_VALUE; i++)
		snprintf(numbers[i], sizeof(numbers[i]), "value %u", i);
}

static const char *name_of(unsigned value) { return value < MAX_VALUE ? numbers[value] : "unknown"; }

const char *ibv_wc_status_str(enum ibv_wc_status status) { return name_of(status); }
const char *ibv_event_type_str(enum ibv_event_type type) { return name_of(type); }
const char *ibv_port_state_str(enum ibv_port_state state) { return name_of(state); }
const char *ibv_node_type_str(enum ibv_node_type type) { return name_of(type); }
