package gen_test

import (
	"fmt"
	"go/types"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
)

func readHeader(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(text)
}

// describe gives the size of a Go type, and the type of anything else.
func describe(p *types.Package, name, cpu string) string {
	switch object := p.Scope().Lookup(name).(type) {
	case nil:
		return "absent"
	case *types.TypeName:
		if _, isStruct := object.Type().Underlying().(*types.Struct); isStruct {
			return fmt.Sprint(types.SizesFor("gc", cpu).Sizeof(object.Type()), " bytes")
		}
		return object.Type().Underlying().String()
	default:
		return object.Type().String()
	}
}

// The sizes are gcc's.
func TestHeadersGiveTheRightGo(t *testing.T) {
	for _, c := range []struct {
		header, cpu string
		want        map[string]string
	}{
		{"atomic.h", "amd64", map[string]string{"Holder": "4 bytes"}},
		{"environment.h", "amd64", map[string]string{
			"Open": "func() (uint64, error)", "Add": "func(a int32, b int32) (int32, error)",
			"Frame": "5 bytes", "Msghdr": "56 bytes", "Iovec": "16 bytes", "Ucred": "12 bytes",
		}},
		{"per_cpu.h", "amd64", map[string]string{"Mask": "16 bytes", "Padded": "16 bytes", "Last": "func(m *acme.Mask) uint64"}},
		{"per_cpu.h", "riscv64", map[string]string{"Mask": "248 bytes", "Padded": "256 bytes"}},
		{"enums.h", "amd64", map[string]string{"Status": "int8", "Wide": "uint16", "S": "4 bytes", "ACME_VERSION": "func(a int64, b int64) int64"}},
	} {
		p := typeCheck(t, mustEmit(t, mustLoad(t, readHeader(t, c.header), "")), c.cpu)
		for name, want := range c.want {
			assert.Equal(t, want, describe(p, name, c.cpu), "%s in %s on %s", name, c.header, c.cpu)
		}
	}
}

func TestWhatIsRefusedKeepsWhatIsKnown(t *testing.T) {
	m, err := loadWhatItCan(readHeader(t, "refused.h"))
	require.NoError(t, err)
	p := typeCheck(t, mustEmit(t, m), "arm64")
	assert.Equal(t, "absent", describe(p, "Real", "arm64"), "a type of unknown size must have no name to allocate it by")
	assert.Equal(t, "*acme.unsizedReal", describe(p, "RealPtr", "arm64"))
	assert.Equal(t, "248 bytes", describe(p, "Regs", "arm64"))
	assert.Empty(t, m.Packages[0].Record("acme_regs").Fields)

	var prototypes []*model.Function
	for _, u := range m.Packages[0].Unbound {
		if u.Function != nil {
			prototypes = append(prototypes, u.Function)
		}
	}
	require.Len(t, prototypes, 1)
	assert.Equal(t, "acme_scale float64", prototypes[0].Name+" "+prototypes[0].Params[0].Type.String())
}

// steps repeats a format for each step of a chain, with its number and the one before.
func steps(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

func TestAChainOfMacrosIsBound(t *testing.T) {
	m := mustLoad(t, "#define X_0 1\n"+steps("#define X_%d (X_%d+1)\n", 250), "")
	assert.Equal(t, "251", m.Packages[0].Constant("X_250").Value)
}

// Each step of these doubles what a naive reader sees. Allocation follows the
// work done, and unlike time it repeats from run to run.
func TestSharingCostsNoMoreThanItsText(t *testing.T) {
	for name, header := range map[string]func(n int) string{
		"unions": func(n int) string { return "union x_0 { char a; };" + steps("union x_%d { union x_%d a, b; };", n) },
		"callbacks": func(n int) string {
			return "typedef void (*x_0)(void);" + steps("typedef void (*x_%d)(x_%d, x_%[2]d);", n)
		},
		"macros": func(n int) string { return "#define X_0 1\n" + steps("#define X_%d (X_%d + X_%[2]d)\n", n) },
		"typedefs": func(n int) string {
			return "typedef volatile int x_0;" + steps("typedef x_%[2]d x_%[1]d; struct s%[1]d { x_%[1]d a; };", n)
		},
		"calls": func(n int) string {
			return "static inline int x_0(void) { return 1; }" + steps("static inline int x_%d(void) { return x_%d() + x_%[2]d(); }", n)
		},
	} {
		allocated := func(n int) float64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			m, err := loadWhatItCan(header(n))
			require.NoError(t, err, name)
			mustEmit(t, m)
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		assert.Less(t, allocated(40)/allocated(20), 3.0, name)
	}
}
