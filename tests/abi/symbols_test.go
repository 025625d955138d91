package abi

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/oracle"
)

func TestSymbolsResolveInTheRealLibraries(t *testing.T) {
	m := pinned(t).Model
	lib := filepath.Join(testenv.Prefix(t, m.Release), "lib")
	if _, err := ffi.NewStack(); errors.Is(err, errors.ErrUnsupported) {
		testenv.Skip(t, "this build cannot load libraries: %v", err)
	}
	var missing, wantMissing []string
	for name, symbols := range oracle.Symbols(m) {
		library := ffi.NewLibrary(filepath.Join(lib, name))
		if name == "libc.so.6" {
			library = ffi.NewLibrary(name)
		}
		require.NoError(t, library.Load())
		for symbol, version := range symbols {
			if _, err := library.VersionedSymbol(symbol, version).Resolve(); err != nil {
				missing = append(missing, symbol)
			}
			// umad.h declares it, and no C program can link to it either.
			if symbol == "umad_set_grh_net" {
				wantMissing = append(wantMissing, symbol)
			}
		}
		t.Logf("%s: %d symbols", name, len(symbols))
	}
	assert.ElementsMatch(t, wantMissing, missing)
}
