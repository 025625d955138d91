package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/genverbs/verbs/gen"
)

var generateCommand = command{name: "generate", help: "write the bindings", setup: func(flags *flag.FlagSet) action {
	in, out := declareInputs(flags), declareOut(flags)
	in.declareSaved(flags)
	verbose, strict := declareVerbose(flags), declareStrict(flags)
	return func(ctx context.Context, _ []string, stdout io.Writer) error {
		m, notes, err := in.model(ctx)
		if err != nil {
			return err
		}
		if err := strict.check(m, notes); err != nil {
			return err
		}
		files, err := emit(ctx, m, in.saved != "")
		if err != nil {
			return err
		}
		if err := write(ctx, files, *out); err != nil {
			return err
		}
		_, err = io.WriteString(stdout, summarize(m, notes, *verbose))
		return err
	}
}}

var checkCommand = command{name: "check", help: "fail if the written bindings are stale", setup: func(flags *flag.FlagSet) action {
	in, out := declareInputs(flags), declareOut(flags)
	in.declareSaved(flags)
	strict := declareStrict(flags)
	return func(ctx context.Context, _ []string, stdout io.Writer) error {
		m, notes, err := in.model(ctx)
		if err != nil {
			return err
		}
		if err := strict.check(m, notes); err != nil {
			return err
		}
		files, err := emit(ctx, m, in.saved != "")
		if err != nil {
			return err
		}
		if err := files.Check(*out); err != nil {
			return finding{err}
		}
		_, err = fmt.Fprintf(stdout, "%s: %s up to date\n", releaseName(m), count(len(files)-len(m.LeftOut), "file"))
		return err
	}
}}

func declareOut(flags *flag.FlagSet) *string {
	out := "."
	flags.Func("out", "`directory` of the bindings (default: the current one)", setTo(&out))
	return &out
}

func declareVerbose(flags *flag.FlagSet) *bool {
	return flags.Bool("v", false, "leave nothing out of the summary")
}

// write is the last moment at which an interrupt counts.
func write(ctx context.Context, files gen.Files, dir string) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	if err := files.Write(dir); err != nil {
		return err
	}
	removeEmptyPackages(files, dir)
	return nil
}
