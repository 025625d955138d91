package abi

import (
	"cmp"
	"go/token"
	"slices"
	"strings"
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
		model.ConventionErrno:           {"ibv_post_send", "ibv_post_recv", "ibv_modify_qp", "ibv_req_notify_cq", "ibv_query_port", "ibv_resolve_eth_l2_from_gid"},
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

// They return a negated errno, or -1 from fprintf.
func TestTheDumpsOfSteeringRulesKeepTheirErrno(t *testing.T) {
	p := pinned(t).Model.Package("mlx5dv")
	if p == nil {
		return // -short binds only the root package
	}
	for _, object := range []string{"domain", "table", "matcher", "rule"} {
		assert.Equal(t, model.ConventionErrno, p.Function("mlx5dv_dump_dr_"+object).Errors, object)
	}
}

func TestEveryKnownLengthIsChecked(t *testing.T) {
	unknown := []string{
		// These end in NULL.
		"ibv_free_device_list", "rdma_free_devices",
		// libibmad keeps each field's place and width to itself.
		"mad_get_field", "mad_set_field", "mad_get_field64", "mad_set_field64", "mad_get_array", "mad_set_array", "mad_decode_field", "mad_encode_field",
	}
	for _, p := range pinned(t).Model.Packages {
		for _, f := range p.Functions {
			checked := map[string]bool{}
			model.Walk(f.Body, nil, func(e *model.Expr) { checked[e.Name] = checked[e.Name] || e.Op == model.OpNeed })
			for _, param := range f.Params {
				checked[param.Of] = true
			}
			for _, param := range f.Params {
				if param.Role == model.RoleSlice && !slices.Contains(unknown, f.Name) {
					assert.True(t, checked[param.Name] || param.MinLength > 0, "%s of %s needs a count, min_len or needs", param.Name, f.Name)
				}
			}
		}
	}
}

func TestEveryStructSaysWhatItIsFor(t *testing.T) {
	for _, p := range pinned(t).Model.Packages {
		for _, r := range p.Records {
			if r.Package == "" && token.IsExported(r.GoName) {
				assert.NotEmpty(t, r.Doc, "%s in %s", r.Name, p.Name)
			}
		}
	}
}

func TestFlowFiltersAreInNetworkOrder(t *testing.T) {
	wide := 0
	for _, r := range pinned(t).Model.Package("verbs").Records {
		for _, f := range r.Fields {
			if strings.HasPrefix(r.Name, "ibv_flow_") && strings.HasSuffix(r.Name, "_filter") && f.Type.Size > 1 {
				wide++
				assert.True(t, cmp.Or(f.As, f.Type).BigEndian, "%s.%s", r.Name, f.Name)
			}
		}
	}
	assert.NotZero(t, wide)
}

// A guess or an idle rule is normal on another release, and a mistake on the pin.
func TestThePinLeavesNothingToReview(t *testing.T) {
	for _, p := range pinned(t).Model.Packages {
		assert.Empty(t, p.Review, p.Name)
	}
}
