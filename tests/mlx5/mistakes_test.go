//go:build linux && !nordma && (amd64 || arm64)

package mlx5

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/testenv"
)

const nativeQueues = "../../ibverbs/internal/mlx5"

// mistakes are edits to the native queues, each of which a comparison with the library must notice.
var mistakes = map[string]struct{ file, right, wrong string }{
	"the counter does not wrap":          {"send.go", ":= ffi.ToBE32(q.blocks&0xffff)", ":= ffi.ToBE32(q.blocks)"},
	"the register's halves do not swap":  {"send.go", "d.offset ^= d.size\n\tif", "if"},
	"inline data does not wrap":          {"send_entry.go", "copy(entries, data[n:])", "_ = n"},
	"an atomic's operands are exchanged": {"send_entry.go", "operands.SwapAdd, operands.Compare =", "operands.Compare, operands.SwapAdd ="},
	"no fence follows a bind":            {"send.go", "q.fence == 0 && ", ""},
	"a scatter list has no end":          {"recv.go", "len(entry) > 0", "len(entry) > 1"},
	"the owner bit is ignored":           {"cq.go", "(last&mlx5dv.MLX5_CQE_OWNER_MASK != 0) != (at&q.count != 0)", "false"},
	"cleaning moves the owner bit":       {"cq.go", "MLX5_CQE_OWNER_MASK | owner", "MLX5_CQE_OWNER_MASK | owner&0 | entry.OpOwn&1"},
	"the arm sequence stands still":      {"device.go", "q.events.Add(1)", ""},
	"a syndrome has the wrong status":    {"cq_entry.go", "verbs.IBV_WC_BAD_RESP_ERR", "verbs.IBV_WC_REM_OP_ERR"},
}

func TestPlantedMistakesAreCaught(t *testing.T) {
	// Building takes seconds, so one release of the library will do.
	if testing.Short() || emulated.Active() != (emulated.Config{Adapter: emulated.MLX5, Release: emulated.Pinned}).String() {
		for _, m := range mistakes {
			plant(t, m.file, m.right, m.wrong)
		}
		return
	}
	for name, m := range mistakes {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command(testenv.Tool(t, "go"), "test", "-vet=off", "-ldflags=-w", "-overlay", plant(t, m.file, m.right, m.wrong), "-failfast", nativeQueues)
			output, err := cmd.CombinedOutput()
			require.Error(t, err, "the tests passed")
			require.Contains(t, string(output), "--- FAIL: Test")
		})
	}
}

// plant returns an overlay for the go command that has one edit.
func plant(t *testing.T, file, right, wrong string) string {
	original := filepath.Join(nativeQueues, file)
	source, err := os.ReadFile(original)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), right), "%s in %s", right, file)
	dir := t.TempDir()
	edited, overlay := filepath.Join(dir, file), filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(edited, []byte(strings.Replace(string(source), right, wrong, 1)), 0o600))
	text, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: edited}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}
