package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStrictFailsOnWhatIsLeftToReview(t *testing.T) {
	w := newWorkspace(t)
	w.put("acme/acme.h", "int acme_submit(void);\n")
	w.put("acme/acme.toml", "format = 1\npackage = 'acme'\nlibrary = 'libacme.so.1'\nheaders = ['acme.h']\ninclude_dirs = ['.']\n")
	strict := func(command string) []string { return []string{command, "-strict", "-config", "acme/acme.toml"} }

	before := w.snapshot(".")
	for _, command := range []string{"generate", "check", "verify"} {
		_, stderr := w.exits(statusFinding, strict(command)...)
		assert.Contains(t, stderr, "acme.h:1: acme_submit has no rule", command)
	}
	assert.Equal(t, before, w.snapshot("."))

	w.put("acme/acme.toml", w.get("acme/acme.toml")+"functions.acme_submit.errors = 'count'\n")
	w.succeeds(strict("generate")...)
	w.succeeds(strict("check")...)

	w.put("acme/acme.toml", w.get("acme/acme.toml")+"functions.acme_sumbit = {}\n")
	_, stderr := w.exits(statusFinding, strict("check")...)
	assert.Contains(t, stderr, "acme.toml:7: these headers have no function acme_sumbit")
}
