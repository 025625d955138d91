package gen_test

import (
	"fmt"
	"log"
	"strings"
	"testing/fstest"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/headers"
)

// A header is loaded, its model inspected and adjusted, and Go emitted.
func Example() {
	// headers.Open and headers.Fetch return real releases.
	release := &headers.Release{FS: fstest.MapFS{"acme.h": {Data: []byte(`
		struct acme_ring { unsigned int depth; void *memory; };
		int acme_resize(struct acme_ring *ring, unsigned int depth);
	`)}}}
	rules, err := gen.ParseRules("acme.toml", []byte(`
		format = 1
		package = "acme"
		library = "libacme.so.1"
		headers = ["acme.h"]
		prefixes = ["acme_"]
		functions.acme_resize.errors = "errno"
	`))
	if err != nil {
		log.Fatal(err)
	}
	m, err := gen.Load(gen.Config{Release: release, Rules: []*gen.Rules{rules}})
	if err != nil {
		log.Fatal(err)
	}

	acme := m.Package("acme")
	fmt.Println(acme.Record("acme_ring").Size["arm64"], "bytes")
	acme.Function("acme_resize").GoName = "ResizeRing"

	files, err := gen.Emit(m) // files.Write(dir) would save them
	if err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(string(files["acme_gen.go"])) {
		if strings.HasPrefix(line, "func ResizeRing") {
			fmt.Print(line)
		}
	}
	// Output:
	// 16 bytes
	// func ResizeRing(ring *Ring, depth uint32) error {
}
