package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadInputGivesOneMessageAndChangesNothing(t *testing.T) {
	header := func(extra string) func(workspace) {
		return func(w workspace) { w.put(tinyHeaderFile, tinyHeader+extra) }
	}
	rule := func(old, new string) func(workspace) {
		return func(w workspace) { w.edit(tinyRulesFile, old, new) }
	}
	file := func(name, content string) func(workspace) {
		return func(w workspace) { w.put(name, content) }
	}
	for _, c := range []struct {
		name       string
		setup      func(workspace)
		args, want string
	}{
		{"no such path", nil, "-headers nowhere", `nowhere: no such file`},
		{"no headers there", nil, "-headers headers", `headers: no infiniband/verbs.h here`},
		{"missing header", rule("verbs.h", `verbs.h", "gone.h`), "", `gone.h: no such header`},
		{"missing include", header("#include <gone.h>\n"), "-headers include", `verbs.h:39:.*not found.*gone.h`},
		{"unparsable header", header("int broken(;\n"), "-headers include", `verbs.h:39:`},
		{"endless includes", file(tinyHeaderFile, "#include <infiniband/verbs.h>\n"), "-headers include", `limit of 64`},
		{"huge header", header(strings.Repeat(" ", 8<<20)), "-headers include", `limit of 8 MiB`},
		{"no such release", nil, "-headers 9.9", `cannot get rdma-core 9.9 .*404`},
		{"wrong hash in a download", func(w workspace) { w.publish("7.1", tinyHeader+"\n") }, "", `not the pinned rdma-core 7.1: infiniband/verbs.h has SHA-256`},
		{"wrong hash in the cache", func(w workspace) {
			w.put(filepath.Join(os.Getenv("GENVERBS_CACHE"), "headers/7.1/infiniband/verbs.h"), "")
		}, "", `has SHA-256.*delete that directory`},
		{"broken pin", file(pinFile, "{\n\"format\": 1,,"), "", `headers/pin.json:2: `},
		{"not an archive", file("a.tar.gz", "plain text, not gzip"), "-headers a.tar.gz", `a.tar.gz: not a .tar.gz archive`},
		{"cut archive", func(w workspace) { w.put("a.tar.gz", w.tarball(tinyHeaderFile, tinyHeader)[:200]) }, "-headers a.tar.gz", `a.tar.gz: broken archive`},
		{"unsafe archive", func(w workspace) { w.put("a.tar.gz", w.tarball("../verbs.h", "")) }, "-headers a.tar.gz", `a.tar.gz: unsafe archive: "../verbs.h"`},
		{"unknown key", rule("slices =", "slice ="), "", `tiny.toml:20: unknown key "slice"; the nearest valid key is "slices"`},
		{"rule that contradicts the header", rule(`"count"`, `"null"`), "", `tiny.toml:19: tiny_take: .*does not suit`},
		{"no such rules", nil, "-config gone.toml", `gone.toml: no such file`},
		{"no such include directory", nil, "-I gone", `"gone" is not a directory`},
		{"bad define", nil, "-D 1x", `cannot define "1x"`},
		{"broken model", file("m.json", "{\n\n]"), "-model m.json", `m.json:3: not a saved model`},
		{"newer model", file("m.json", `{"format": 4}`), "-model m.json", `format 4 needs a newer genverbs`},
		{"model with headers", nil, "-model m.json -headers include", `-model cannot go with`},
		{"output under a file", nil, "-out tiny_gen.go/below", `not a directory`},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkspace(t)
			// Output that a run which got as far as writing would replace.
			w.succeeds("generate", "-headers", "include")
			w.put("tiny_gen.go", w.get("tiny_gen.go")+"// stale\n")
			if c.setup != nil {
				c.setup(w)
			}
			w.refuses(c.want, append([]string{"generate"}, strings.Fields(c.args)...)...)
		})
	}
}

func TestWhatCannotBeBoundFailsTheRunUntilExcluded(t *testing.T) {
	w := newWorkspace(t)
	w.put(tinyHeaderFile, tinyHeader+"static int tiny_count;\n")
	_, stderr := w.exits(statusTrouble, "generate", "-headers", "include")
	assert.Regexp(t, `verbs.h:39: cannot bind tiny_count: the variable .*\n.*\[exclude\] in .*tiny.toml`, stderr)
	require.NoFileExists(t, "tiny_gen.go")

	w.put(tinyRulesFile, tinyRules+"tiny_count = 'not needed'\n")
	assert.Contains(t, w.succeeds("generate", "-headers", "include"), "tiny_count: not needed")
}

func TestUsage(t *testing.T) {
	w := newWorkspace(t)
	w.refuses(`unknown command "generat"`, "generat")
	w.refuses(`not defined: -header;`, "generate", "-header", "include")
	w.refuses(`unexpected argument "include"`, "generate", "include")
	w.refuses(`-headers: it is empty`, "generate", "-headers", "")
	w.refuses(`NEW is missing`, "diff", "7.1")
	w.refuses(`OLD is empty`, "diff", "", "7.1")

	_, usage := w.exits(statusTrouble)
	assert.Equal(t, usage, w.succeeds("help"))
	for _, c := range commands {
		assert.Contains(t, usage, c.name)
		assert.Regexp(t, `^genverbs `+c.name+`.*\n\n  -\w`, w.succeeds("help", c.name))
	}
}
