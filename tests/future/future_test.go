//go:build linux

package future

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/diff"
	"github.com/genverbs/verbs/internal/cachedir"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

func TestReleases(t *testing.T) {
	pinned, genverbs := testenv.Include(t), scratch.Genverbs(t)
	rootOnly := []string{"-config", filepath.Join(testenv.Root(t), "headers", "rules", "verbs.toml")}

	// edited returns a module that has the pinned headers in include, with text of verbs.h replaced.
	edited := func(t *testing.T, oldNew ...string) *scratch.Dir {
		d := scratch.NewModule(t, "future")
		d.Copy("include", pinned)
		header := scratch.Read(t, pinned, "infiniband", "verbs.h")
		for i := 0; i < len(oldNew); i += 2 {
			require.Equal(t, 1, strings.Count(header, oldNew[i]), oldNew[i])
		}
		d.Write("include/infiniband/verbs.h", strings.NewReplacer(oldNew...).Replace(header))
		return d
	}
	future := func(t *testing.T) *scratch.Dir {
		const last = "int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece);\n"
		return edited(t,
			last, last+scratch.Read(t, "testdata", "additions.h"),
			"struct ibv_td_init_attr {\n\tuint32_t comp_mask;", "struct ibv_td_init_attr { uint32_t comp_mask; uint16_t lane_weight;",
			"struct verbs_context {", "struct ibv_lane; struct verbs_context { int (*drain_lane)(struct ibv_context *, struct ibv_lane *);")
	}
	changes := func(t *testing.T, d *scratch.Dir, status int, args ...string) (list []string) {
		if testing.Short() {
			args = append(args, rootOnly...)
		}
		var report diff.Report
		require.NoError(t, json.Unmarshal([]byte(d.Exits(status, genverbs, append([]string{"diff", "-json"}, args...)...)), &report))
		for _, c := range report.Changes {
			list = append(list, fmt.Sprint(c.Action, " ", c.Kind, " ", c.Name, map[bool]string{true: " ABI"}[c.BreaksABI], map[bool]string{true: " API"}[c.BreaksAPI]))
		}
		return list
	}

	t.Run("additions are reported exactly", func(t *testing.T) {
		assert.ElementsMatch(t, []string{
			"added function ibv_tune_lane", "added function ibv_lane_cost", "added function ibv_drain_lane",
			"added field ibv_td_init_attr.lane_weight", "added field verbs_context.drain_lane",
			"added type ibv_lane", "added type ibv_lane_speed",
			"added constant IBV_LANE_SLOW", "added constant IBV_LANE_FAST", "added constant IBV_LANE_BURST",
		}, changes(t, future(t), 0, pinned, "include"))
	})
	if testing.Short() {
		return
	}

	t.Run("additions work", func(t *testing.T) {
		gcc, d := testenv.Tool(t, "gcc"), future(t)
		flags := append([]string{"-headers", "include", "-out", "verbs"}, rootOnly...)
		assert.Contains(t, d.Run(genverbs, append([]string{"generate"}, flags...)...), "ibv_tune_lane has no rule")
		d.Run(genverbs, append([]string{"verify", "-cpu", "amd64"}, flags...)...)

		d.Write("lib/library.c", scratch.Read(t, "testdata", "library.c"))
		d.Run(gcc, "-shared", "-fPIC", "-Iinclude", "-o", "lib/libibverbs.so.1", "lib/library.c")
		d.Write("main.go", scratch.Read(t, "testdata", "main.go"))
		d.Run("go", "build", "-o", "program", ".")
		d.Env = append(d.Env, "LD_LIBRARY_PATH="+filepath.Join(d.Path, "lib"))
		// Hops 0, 2 and 3 count: 1024 + 256 + 128 - 3*7.
		assert.Equal(t, `disabled: true 3000
tuned: 0 <nil> IBV_LANE_BURST 1 1024 -7 1387
drained: false true 1
drained: true false 0
`, d.Run("./program"))
	})

	t.Run("a reordered field is a break", func(t *testing.T) {
		d := edited(t,
			"uint16_t cq_count;\n\tuint16_t cq_period;", "uint16_t cq_period, cq_count;",
			"fl_high >> 14", "fl_high >> 13")
		assert.ElementsMatch(t, []string{
			"changed field ibv_moderate_cq.cq_count ABI", "changed field ibv_moderate_cq.cq_period ABI",
			"changed body ibv_flow_label_to_udp_sport",
		}, changes(t, d, 1, pinned, "include"))
	})

	t.Run("64.0 to 65.0", func(t *testing.T) {
		for _, version := range []string{"64.0", "65.0"} {
			dir, err := cachedir.Path("headers", version)
			require.NoError(t, err)
			if _, err := os.Stat(dir); err != nil {
				testenv.Skip(t, "the headers of rdma-core %s are not cached; run `make deps`", version)
			}
		}
		var added []string
		for _, change := range changes(t, scratch.New(t), 0, "64.0", "65.0") {
			if name, ok := strings.CutPrefix(change, "added function ibv_"); ok {
				added = append(added, name)
			}
		}
		assert.ElementsMatch(t, []string{
			"create_comp_cntr", "destroy_comp_cntr", "query_comp_cntr_caps", "qp_attach_comp_cntr",
			"set_comp_cntr", "set_err_comp_cntr", "inc_comp_cntr", "inc_err_comp_cntr", "read_comp_cntr", "read_err_comp_cntr",
			"export_buf_dmabuf_fd",
		}, added)
	})
}
