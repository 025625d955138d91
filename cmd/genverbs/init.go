package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/genverbs/verbs/gen"
)

// docTemplate is on one line, since go generate would run a directive that began one here.
const docTemplate = "// Package %[1]s binds %[2]s.\npackage %[1]s\n\n//go:generate go tool genverbs generate -config %[1]s.toml\n"

var initCommand = command{
	name: "init", operands: []string{"HEADER..."},
	help: "write the first rules for an installed library",
	setup: func(flags *flag.FlagSet) action {
		var library gen.Library
		in, out := new(inputs), declareOut(flags)
		flags.Func("package", "the Go package's `name`; required", setTo(&library.Package))
		flags.Func("library", "the shared library's `soname`, such as liburing.so.2; required", setTo(&library.Soname))
		flags.Func("I", "also look for headers in this `directory`; repeatable", appendTo(&in.includeDirs))
		flags.Func("D", "define the macro `name[=value]`; repeatable", in.define)
		return func(ctx context.Context, operands []string, stdout io.Writer) error {
			if library.Package == "" || library.Soname == "" {
				return errors.New("init needs -package NAME and -library SONAME; see `genverbs help init`")
			}
			library.Headers, library.Dir = operands, *out
			rulesFile, docFile := filepath.Join(*out, library.Package+".toml"), filepath.Join(*out, "doc.go")
			for _, name := range []string{rulesFile, docFile} {
				if _, err := os.Lstat(name); err == nil {
					return fmt.Errorf("%s exists, and init overwrites nothing", name)
				}
			}
			config, err := in.config(ctx)
			if err != nil {
				return err
			}
			draft, err := await(ctx, func() (*gen.Draft, error) { return gen.Init(config, library) })
			if err != nil {
				return err
			}
			if err := create(rulesFile, draft.Rules); err != nil {
				return err
			}
			if err := create(docFile, fmt.Appendf(nil, docTemplate, library.Package, filepath.Base(library.Soname))); err != nil {
				return errors.Join(err, os.Remove(rulesFile))
			}
			_, err = fmt.Fprintf(stdout, "wrote %s and %s\n%s", rulesFile, docFile, describeDraft(draft))
			return err
		}
	},
}

// create writes a whole new file, or leaves none.
func create(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

func describeDraft(d *gen.Draft) string {
	var b strings.Builder
	p := d.Package
	fmt.Fprintf(&b, "  %s, for %s\n", count(len(p.Headers), "header"), strings.Join(p.Targets(), ", "))
	fmt.Fprintf(&b, "  %s\n", counts(p))
	fmt.Fprintf(&b, "  %s not bound, %s to confirm\n", count(len(p.Unbound), "declaration"), count(len(d.Suggestions), "error convention"))
	section(&b, "To review", d.Notes, -1)
	b.WriteString("Run `go generate` there, in a module that has run `go get -tool github.com/genverbs/verbs/cmd/genverbs`.\n" +
		"Until a rule says how it fails, a function returns C's own value.\n")
	return b.String()
}
