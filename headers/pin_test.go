package headers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParsePin(t *testing.T) {
	pin := tinyPin(t)
	parsed, err := ParsePin("pin.json", pin.Marshal())
	require.NoError(t, err)
	assert.Equal(t, pin, parsed)

	for _, c := range []struct{ old, new, want string }{
		{`"7.1",`, `"7.1"`, "pin.json:4: invalid character"},
		{`"7.1"`, `7.1`, "pin.json:3: json: cannot unmarshal number"},
		{`"format": 1`, `"format": 2`, "format 2"},
		{`"7.1"`, `"../7.1"`, "not of the form"},
		{"infiniband/verbs.h", "infiniband/other.h", "no hash for infiniband/verbs.h"},
		{"rdma/rdma_cma.h", "rdma/../../x.h", "is not a header in"},
		{pin.Headers[mainHeader], "abc", "hexadecimal"},
	} {
		_, err := ParsePin("pin.json", []byte(strings.Replace(string(pin.Marshal()), c.old, c.new, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestPinCheck(t *testing.T) {
	check := func(files fileSet) error {
		release, err := Open(files.write(t))
		require.NoError(t, err)
		return tinyPin(t).Check(release)
	}
	assert.NoError(t, check(tinyInstalled.with("infiniband/more.h", "")))
	assert.ErrorContains(t, check(tinyInstalled.with(mainHeader, "")), "not the pinned rdma-core 7.1: infiniband/verbs.h has SHA-256 e3b0c442")
	assert.ErrorContains(t, check(fileSet{mainHeader: "int v;"}), "infiniband/abi.h is missing (and 2 more)")
}

func TestNewPinNeedsAVersion(t *testing.T) {
	release, err := Open(tinyInstalled.write(t))
	require.NoError(t, err)
	_, err = NewPin(release)
	assert.ErrorContains(t, err, "cannot pin")
}
