package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUpdateSuggestsFromTheManual(t *testing.T) {
	w := newWorkspace(t)
	w.put(tinyHeaderFile, tinyHeader+tinyReset)
	w.put("share/man/man3/tiny_reset.3", ".SH NAME\ntiny_reset, tiny_close \\- end a queue\n.SH RETURN VALUE\nBoth give 0 on success, or \\-1 with errno set.\n")
	assert.Contains(t, w.succeeds("update", "8", "-headers", "include"),
		"under [functions] in headers/rules/tiny.toml:\n  tiny_reset.errors = \"minus-one\" # tiny_reset(3)\n\n", "tiny_close has a rule")
	assert.Contains(t, w.get("tiny_gen.go"), "func Reset(queue *Queue) (int32, error)")
}
