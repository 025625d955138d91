package gen_test

import (
	"errors"
	"go/types"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/internal/testenv"
)

// verified binds a header, and has gcc check it for each CPU of the package.
func verified(t *testing.T, header, rules string) *model.Model {
	t.Helper()
	config, err := configure(header, rules)
	require.NoError(t, err)
	m, err := gen.Load(config)
	if errors.Is(err, exec.ErrNotFound) {
		testenv.Skip(t, "%v", err)
	}
	require.NoError(t, err)
	for _, cpu := range m.Packages[0].Targets() {
		checked, err := gen.Verify(t.Context(), config, m, cpu)
		if errors.Is(err, exec.ErrNotFound) {
			testenv.Skip(t, "%v", err)
		}
		require.NoError(t, err)
		require.Positive(t, checked)
	}
	return m
}

func TestGCCsDialectIsBoundAsGCCReadsIt(t *testing.T) {
	m := verified(t, readHeader(t, "dialect.h"), "exclude.'ACME_*_' = 'a part of other macros'")
	p := typeCheck(t, mustEmit(t, m), "amd64")
	for name, want := range map[string]string{
		"Kind": "uint64", "Small": "int8", "One": "9 bytes", "Natural": "16 bytes", "Four": "12 bytes", "Tight": "9 bytes",
		"ACME_DEFAULT": "acme.Small", "ACME_WHOLE": "untyped float", "ACME_NAME": "untyped string",
		"Open": "func(flags int32) (int32, error)", "Level": "func() (*uint16, error)",
		"Init": "func(arg0 int32) (int32, error)", "InitV2": "func(arg0 int32) (int32, error)",
		"NewLogFn": "func(fn func(format *byte, list unsafe.Pointer) int32) (*github.com/genverbs/verbs/ffi/callback.Handle, error)",
	} {
		assert.Equal(t, want, describe(p, name, "amd64"), name)
	}
	for name, want := range map[string]string{"ACME_RIFF": "1380533830", "ACME_MASK": "4294963200", "ACME_WRAPPED": "44", "ACME_RATE": "2.5"} {
		assert.Equal(t, want, p.Scope().Lookup(name).(*types.Const).Val().String(), name)
	}
	assert.NotEqual(t, m.Packages[0].Constant("ACME_X").Value, m.Packages[0].Constant("ACME_Y").Value)
}

func TestGCCsOwnHeadersStopNothing(t *testing.T) {
	testenv.Tool(t, "gcc")
	m := verified(t, `#include <stdarg.h>
		#ifdef __x86_64__
		#include <immintrin.h>
		#endif
		typedef int (*acme_log_fn)(const char *format, va_list list);
		acme_log_fn acme_set_log(acme_log_fn fn);`, "system_headers = true\ncpus = ['amd64', 'arm64']")
	assert.NotNil(t, m.Packages[0].Function("acme_set_log"))
}

func TestHeadersForOneCPUBuildOnEvery(t *testing.T) {
	const header = "#ifndef __x86_64__\n#error for x86-64 only\n#endif\nstruct acme_s { char c; long n; };\nint acme_f(struct acme_s *);"
	_, err := load(header, "")
	require.ErrorContains(t, err, `(on arm64); if the headers are not for that CPU, name the others, as in cpus = ["amd64"]`)

	files := mustEmit(t, verified(t, header, "cpus = ['amd64']"))
	assert.Contains(t, string(files["acme_gen.go"]), `ffi.NewLibraryFor("libacme.so.1", "amd64")`)
	assert.Contains(t, string(files["acme_gen_layout.go"]), "//go:build amd64\n")
	typeCheck(t, files, "amd64")
	delete(files, "acme_gen_layout.go")
	for _, cpu := range []string{"arm64", "386"} {
		assert.Equal(t, "func(arg0 *acme.S) (int32, error)", describe(typeCheck(t, files, cpu), "F", cpu))
	}
}
