package abi

import (
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/tests/internal/oracle"
	"github.com/genverbs/verbs/tests/internal/probe"
)

var cached *oracle.Subject

// pinned loads once. Tests call it before t.Parallel, and do not change the result.
func pinned(t *testing.T) *oracle.Subject {
	t.Helper()
	if cached == nil {
		cached = oracle.Pinned(t)
	}
	return cached
}

// gcc judges the model, and the model judges the compiled packages. For other
// CPUs the differential test does the second half, as it builds them anyway.
func TestLayoutsAndConstants(t *testing.T) {
	s := pinned(t)
	for _, cpu := range oracle.CPUs() {
		t.Run(cpu, func(t *testing.T) {
			t.Parallel()
			t.Logf("gcc agrees on %d values", s.Verify(t, cpu))
			if cpu == runtime.GOARCH {
				oracle.Pass(t, s.Probe(t, cpu, probe.Request{Layouts: true}), oracle.LayoutCounts...)
			}
		})
	}
	if !testing.Short() {
		t.Run("a wrong package is caught", aWrongPackageIsCaught)
	}
}

// A package that is true to another model compiles, assertions and all.
func aWrongPackageIsCaught(t *testing.T) {
	wrong := oracle.Load(t, pinned(t).Config.Release)
	p := wrong.Model.Package("verbs")
	wc := p.Record("ibv_wc")
	qp, src := wc.Field("qp_num"), wc.Field("src_qp")
	qp.GoName, src.GoName = src.GoName, qp.GoName
	p.Record("ibv_gid").Field("raw").Type = p.Record("ibv_gid.global").Field("interface_id").Type
	for cpu := range wc.Size {
		p.Record("ibv_send_wr.wr").Field("ud").BitOffset[cpu] += 64
	}
	p.Record("ibv_gid.global").Field("interface_id").Type = wc.Field("wr_id").Type
	p.Constant("IBV_WC_RECV").Value = "127"
	require.NoError(t, wrong.Model.Validate())

	s := *pinned(t)
	s.Files = wrong.Emit(t).Files
	report := s.Probe(t, runtime.GOARCH, probe.Request{Layouts: true})
	assert.Subset(t, slices.Collect(maps.Keys(report.Failures)), []string{
		"ibv_wc.qp_num", "ibv_wc.src_qp", "ibv_gid.raw", "ibv_send_wr.wr.ud", "ibv_gid.global.interface_id", "IBV_WC_RECV",
	})
}
