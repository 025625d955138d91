//go:build linux

package abi

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

// A stand-in library takes the call, and hands its arguments back.
func TestTheWholeAddressSpaceCanBeRegistered(t *testing.T) {
	d := scratch.NewModule(t, "implicit")
	d.Copy(".", "testdata/implicit")
	d.Run(testenv.Tool(t, "gcc"), "-shared", "-fPIC", "-I", testenv.Include(t), "-o", "lib/libibverbs.so.1", "lib/library.c")
	d.Run("go", "build", "-o", "program", ".")
	d.Env = append(d.Env, "LD_LIBRARY_PATH="+d.Path+"/lib")
	assert.Equal(t, "<nil> ffffffffffffffff IBV_ACCESS_LOCAL_WRITE|IBV_ACCESS_ON_DEMAND true\nibv_reg_mr: operation not supported\n", d.Run("./program"))
}
