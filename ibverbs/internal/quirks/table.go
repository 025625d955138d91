package quirks

import (
	"maps"
	"slices"
)

// Providers returns the names that the table has, in order.
func Providers() []string { return slices.Sorted(maps.Keys(table)) }

// unknown has the value of each quirk that is safe on any device.
var unknown = Quirks{
	PostLocksCQ: true, RefusesPostsAfterFailure: true, FlushNeedsModifyQP: true, DropsUnsignaledFlushes: true,
	DropsCompletionsOnReset: true, NoQPErrorEvent: true, FailuresAreUnsolicited: true, LeaksSRQReceive: true,
	MisreportsQPState: true, FixedCQSize: true, ReadNeedsRemoteWrite: true,
}

// table has a row for every provider of rdma-core 65. Each quirk names the
// function that shows it: the provider's, or after "kernel" the driver's in
// Linux 6.12. "Firmware" means that the source cannot show it, so the safe value stands.
var table = map[string]Quirks{
	"bnxt_re": { // any doorbell may wait: bnxt_re_do_pacing
		// bnxt_re_cntx_ops has no create_cq_ex or alloc_mw, and bnxt_re_poll_success_rcqe never sets IBV_WC_WITH_INV.
		Lacks:                   UC | Flush | Timestamps | Windows | SendInvalidate,
		DropsCompletionsOnReset: true, // bnxt_re_cleanup_cq
		FixedCQSize:             true, // bnxt_re_resize_cq can time out, or free the live ring
		HalfCQ:                  true, // bnxt_re_create_cq doubles the size, for bnxt_re_check_and_ring_cq_db
	},
	"cxgb4": {
		NoSyscall:                Poll | Arm,                                       // posts may call ring_kernel_db
		Lacks:                    UC | UD | SendImm | Flush | Timestamps | Windows, // c4iw_ctx_common_ops has no alloc_mw
		RefusesPostsAfterFailure: true,                                             // c4iw_post_send, c4iw_post_receive
		DropsCompletionsOnReset:  true,                                             // poll_cq
		FixedCQSize:              true,
		ReadNeedsRemoteWrite:     true, // as the kernel does in core/rw.c
	},
	"efa": {
		NoSyscall: All, ExactDepth: true, HasSRD: true,
		Lacks:                    RC | UC | SendInvalidate | SolicitedOnly | Flush | ReplyAH, // efa_check_qp_attr, efa_arm_cq, efa_process_cqe
		RefusesPostsAfterFailure: true,                                                       // efa_post_send_validate, efa_post_recv_validate
		FixedCQSize:              true,
		SignalsEverySend:         true, // efa_post_send_validate
		NeedsRecvSGE:             true, // efa_post_recv writes no descriptor
		UnsafeReset:              true, // efa_qp_init_indices, then efa_wq_put_wrid_idx_locked; efa_poll_sub_cq
		NoQPErrorEvent:           true, // kernel: the driver raises no asynchronous event
		FlushNeedsModifyQP:       true, // firmware
	},
	"erdma": {
		NoSyscall:                All,
		Lacks:                    UC | Flush | Timestamps,
		RefusesPostsAfterFailure: true, // erdma_post_send and erdma_post_recv give EIO
		DropsUnsignaledFlushes:   true, // firmware
		DropsCompletionsOnReset:  true, // __erdma_poll_one_cqe
		FixedCQSize:              true,
		NeedsRecvSGE:             true, // erdma_push_one_sqe
		ReadNeedsRemoteWrite:     true, // as the kernel does in core/rw.c
	},
	"hfi1verbs": rdmavt,
	"hns": {
		NoSyscall:               Arm, // poll and posts may modify the QP: hns_roce_flush_cqe
		Lacks:                   UC | Flush | Timestamps,
		DropsUnsignaledFlushes:  true, // firmware
		DropsCompletionsOnReset: true, // hns_roce_v2_cq_clean
		FixedCQSize:             true,
		CopiesSmallReceives:     true, // handle_recv_inl_data
	},
	"i40iw": irdma,
	"ionic": {
		NoSyscall:               All,
		Lacks:                   UC | Flush,
		DropsCompletionsOnReset: true, // ionic_clean_cq
		FixedCQSize:             true,
	},
	"ipathverbs": rdmavt,
	"irdma":      irdma,
	"mana": {
		NoSyscall:                Send | Recv | Arm,                                // handle_error_cqe modifies the QP
		Lacks:                    UC | Inline | SolicitedOnly | Flush | Timestamps, // mana_ib_post_send_request, mana_arm_cq
		RefusesPostsAfterFailure: true,                                             // mana_ib_post_send, mana_ib_post_recv
		DropsCompletionsOnReset:  true,                                             // mana_handle_cqe
		MisreportsQPState:        true,                                             // it has no query_qp
		FixedCQSize:              true,
	},
	"mlx4": {
		NoSyscall: All, ExactDepth: true, PostLocksCQ: true, // wq_overflow
		Lacks:                   Flush,
		DropsCompletionsOnReset: true, // mlx4_cq_clean
	},
	"mlx5": {
		NoSyscall: All, ExactDepth: true, PostLocksCQ: true, // mlx5_wq_overflow
		HasDC:                   true,
		Lacks:                   Flush,
		DropsCompletionsOnReset: true, // mlx5_cq_clean
		ScattersToCQE:           true, // copy_to_scat, and the kernel's create_user_qp
	},
	"mthca": {
		NoSyscall:               All,
		Lacks:                   SendInvalidate | Flush | Timestamps,
		DropsUnsignaledFlushes:  true, // firmware
		DropsCompletionsOnReset: true, // mthca_cq_clean
	},
	"ocrdma": {
		NoSyscall:                All,
		Lacks:                    SendInvalidate | Flush | Timestamps,
		RefusesPostsAfterFailure: true, // ocrdma_post_send, ocrdma_post_recv
		DropsCompletionsOnReset:  true, // ocrdma_discard_cqes
		FixedCQSize:              true, // ocrdma_resize_cq only changes the count
	},
	"qedr": {
		NoSyscall:            All,
		Lacks:                UC | UD | Flush | Timestamps,
		FixedCQSize:          true,
		ReadNeedsRemoteWrite: true, // as the kernel does in core/rw.c
		PollsDestroyedQP:     true, // cqe_get_qp
	},
	"rxe": {
		WritesAfterError:       true,        // kernel rxe_qp_error does not wait for the responder's task, as rxe_qp_reset does
		NoSyscall:              Poll | Recv, // post_send_db, ibv_cmd_req_notify_cq
		Lacks:                  Timestamps,  // rxe_create_cq_ex
		FlushNeedsModifyQP:     true,        // rxe_post_recv has no doorbell
		NoQPErrorEvent:         true,        // kernel do_class_ac_error
		FailuresAreUnsolicited: true,        // kernel do_complete, flush_recv_wqe
		LeaksSRQReceive:        true,        // kernel flush_recv_queue
		StallsWithoutLink:      true,        // in Linux 6.1
		QueuesWithoutBadWR:     true,        // rxe_post_send
		MislabelsInvalidation:  true,        // kernel do_complete
		FaultyExtendedPoll:     true,        // see Of
	},
	"siw": {
		NoSyscall:                Poll | Arm | Recv,                                                 // siw_db
		Lacks:                    UC | UD | SendImm | WriteImm | SolicitedOnly | Flush | Timestamps, // map_send_opcode, kernel siw_rqe_complete
		RefusesPostsAfterFailure: true,                                                              // siw_post_recv takes and loses them
		FlushNeedsModifyQP:       true,
		NoQPErrorEvent:           true,
		FailuresAreUnsolicited:   true,
		MisreportsQPState:        true, // kernel siw_query_qp, in Linux 6.1
		FixedCQSize:              true,
		NeedsRecvSGE:             true, // push_recv_wqe
		QueuesWithoutBadWR:       true, // siw_post_send
		ReadsUnsignaledLate:      true, // kernel SENDPAGE_THRESH
		OvertakesReads:           true, // kernel siw_qp_sq_process
		OutlivesReset:            true, // kernel siw_proc_rresp
	},
	"vmw_pvrdma": {
		NoSyscall:               All,
		Lacks:                   UC | SendInvalidate | Inline | Flush | Timestamps, // pvrdma_post_send copies no data
		DropsUnsignaledFlushes:  true,                                              // firmware
		DropsCompletionsOnReset: true,                                              // pvrdma_cq_clean
		FixedCQSize:             true,
	},
}

// irdma was i40iw in old releases.
var irdma = Quirks{
	ResetIsFinal:            true,       // kernel irdma_modify_qp_roce
	NoSyscall:               Poll | Arm, // posts may call irdma_issue_flush
	Lacks:                   UC | Flush,
	LacksOnIWARP:            SendImm, // kernel irdma_create_qp
	FlushNeedsModifyQP:      true,    // irdma_upost_send flushes only once the library knows of the failure
	DropsCompletionsOnReset: true,    // irdma_clean_cqes
	FixedCQSize:             true,    // irdma_uresize_cq needs a feature of the adapter
	NeedsRecvSGE:            true,    // irdma_set_fragment
	ReadNeedsRemoteWrite:    true,    // as the kernel does in core/rw.c
}

// rdmavt is the kernel's software transport under hfi1 and qib.
var rdmavt = Quirks{
	Lacks:                  Inline | Flush | Timestamps, // kernel rvt_create_qp
	FlushNeedsModifyQP:     true,                        // post_recv has no doorbell
	DropsUnsignaledFlushes: true,                        // not checked
	NoQPErrorEvent:         true,                        // not checked
}
