package abi

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/gen/model"
)

// The differential test takes each function's convention from the rules, so it
// cannot see a wrong one. These are the exceptions in libibverbs' source.
func TestErrorConventionsAreTheLibrarys(t *testing.T) {
	p := pinned(t).Model.Package("verbs")
	found := map[model.Convention][]string{}
	for _, f := range p.Functions {
		found[f.Errors] = append(found[f.Errors], f.Name)
	}
	for convention, names := range map[model.Convention][]string{
		model.ConventionErrno:           {"ibv_post_send", "ibv_post_recv", "ibv_modify_qp", "ibv_req_notify_cq", "ibv_query_port"},
		model.ConventionNull:            {"ibv_open_device", "ibv_create_qp", "ibv_reg_mr"},
		model.ConventionNullUnsupported: {"ibv_qp_to_qp_ex"},
		model.ConventionMinusOne:        {"ibv_close_device", "ibv_get_cq_event", "ibv_get_async_event"},
		model.ConventionCode:            {"ibv_query_gid", "ibv_query_pkey", "ibv_init_ah_from_wc", "ibv_rereg_mr"},
		model.ConventionValue:           {"ibv_get_pkey_index", "ibv_get_device_index", "ibv_dm_export_dmabuf_fd", "ibv_export_buf_dmabuf_fd"},
		model.ConventionCount:           {"ibv_query_gid_table"},
		model.ConventionCountOrCode:     {"ibv_poll_cq"},
		model.ConventionPoll:            {"ibv_start_poll", "ibv_next_poll"},
	} {
		assert.Subset(t, found[convention], names, convention)
	}
}

// A guess or an idle rule is normal on another release, and a mistake on the pin.
func TestThePinLeavesNothingToReview(t *testing.T) {
	for _, p := range pinned(t).Model.Packages {
		assert.Empty(t, p.Review, p.Name)
	}
}
