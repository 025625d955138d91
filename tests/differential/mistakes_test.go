package differential

import (
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/oracle"
	"github.com/genverbs/verbs/tests/internal/probe"
)

// A mistake changes the first expression that has the given operation and name.
type mistake struct {
	op     model.Op
	name   string
	change func(*model.Expr)
	// symptom is part of what the test must say.
	symptom string
}

func rename(name string) func(*model.Expr) { return func(e *model.Expr) { e.Name = name } }

func becomes(op model.Op) func(*model.Expr) { return func(e *model.Expr) { e.Op = op } }

func constant(value string) func(*model.Expr) {
	return func(e *model.Expr) { *e = model.Expr{Op: model.OpConst, Type: e.Type, Value: value} }
}

var mistakes = map[string]mistake{
	"ibv_wr_rdma_read":      {model.OpMember, "wr_rdma_read", rename("wr_rdma_write"), "makes other calls"},
	"ibv_wr_atomic_cmp_swp": {model.OpVar, "compare", rename("swap"), "makes other calls"},
	"ibv_query_gid_ex":      {model.OpSizeof, "", constant("8"), "makes other calls"},
	"ibv_create_qp_ex":      {"==", "", becomes(">="), "makes other calls"},
	"ibv_alloc_td":          {"<", "", becomes("<="), "makes other calls"},
	"ibv_dealloc_td":        {"<", "", constant("0"), "with a shorter verbs_context"},
	"ibv_destroy_wq":        {model.OpBlock, "", constant("0"), "does not follow a pointer"},
	"ibv_alloc_mw":          {model.OpNot, "", constant("1"), "makes other calls"},
	"ibv_query_device_ex":   {model.OpClear, "", func(e *model.Expr) { constant("4")(e.Args[1]) }, "makes other calls"},
	"ibv_create_wq":         {model.OpMember, "events_completed", rename("comp_mask"), "makes other calls"},
	"ibv_open_xrcd":         {model.OpConst, "EOPNOTSUPP", constant("38"), "gives the error"},
	"ibv_bind_mw":           {model.OpConst, "EPERM", constant("22"), "gives the error"},
	"ibv_inc_rkey":          {"|", "", becomes("-"), "returns"},
}

// The probe is given the wrong model too, as it would be by a faulty parser.
func mistranslationsAreCaught(t *testing.T) {
	s := oracle.Load(t, oracle.Open(t, testenv.Include(t)))
	s.Model.Packages = []*model.Package{s.Model.Package("verbs")}
	for name, m := range mistakes {
		made := false
		model.Walk(s.Model.Packages[0].Function(name).Body, nil, func(e *model.Expr) {
			if !made && e.Op == m.op && e.Name == m.name {
				m.change(e)
				made = true
			}
		})
		require.True(t, made, name)
	}
	report := s.Emit(t).Probe(t, runtime.GOARCH, probe.Request{Calls: true, Seed: *seed})
	assert.ElementsMatch(t, slices.Collect(maps.Keys(mistakes)), slices.Collect(maps.Keys(report.Failures)))
	for name, m := range mistakes {
		assert.Contains(t, report.Failures[name], m.symptom, name)
	}
}
