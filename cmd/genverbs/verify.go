package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os/exec"
	"slices"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
)

var verifyCommand = command{name: "verify", help: "check the written bindings' layouts, constants and prototypes against gcc", setup: func(flags *flag.FlagSet) action {
	in, out := declareInputs(flags), declareOut(flags)
	strict := declareStrict(flags)
	var cpus []string
	flags.Func("cpu", "check for this `GOARCH`, and fail without its compiler; repeatable (default: each whose compiler is installed)", appendTo(&cpus))
	return func(ctx context.Context, _ []string, stdout io.Writer) error {
		config, err := in.config(ctx)
		if err != nil {
			return err
		}
		m, err := load(ctx, config)
		if err != nil {
			return err
		}
		if err := strict.check(m, nil); err != nil {
			return err
		}
		// gcc judges the model, which says nothing about files made from another.
		files, err := emit(ctx, m, false)
		if err != nil {
			return err
		}
		if err := files.Check(*out); err != nil {
			return finding{fmt.Errorf("%w; run `genverbs generate` with the same flags first", err)}
		}
		return verify(ctx, config, m, cpus, stdout)
	}
}}

// verify checks m for the given CPUs, or with none for all that it can.
func verify(ctx context.Context, config gen.Config, m *model.Model, cpus []string, stdout io.Writer) error {
	unserved := func(cpu string) bool {
		return !slices.ContainsFunc(m.Packages, func(p *model.Package) bool { return slices.Contains(p.Targets(), cpu) })
	}
	optional := len(cpus) == 0
	if optional {
		cpus = slices.DeleteFunc(model.CPUs(), unserved)
	} else if i := slices.IndexFunc(cpus, unserved); i >= 0 && slices.Contains(model.CPUs(), cpus[i]) {
		return fmt.Errorf("there is nothing to check for %s: the rules' cpus leave it out", cpus[i])
	}
	var mismatches []error
	missing := 0
	for _, cpu := range cpus {
		checked, err := gen.Verify(ctx, config, m, cpu)
		switch {
		case errors.Is(err, gen.ErrMismatch):
			mismatches, err = append(mismatches, err), nil
		case optional && errors.Is(err, exec.ErrNotFound):
			missing++
			_, err = fmt.Fprintf(stdout, "%s: NOT CHECKED: %v\n", cpu, err)
		case err == nil:
			_, err = fmt.Fprintf(stdout, "%s: gcc agrees on %s\n", cpu, count(checked, "value"))
		}
		if err != nil {
			return err
		}
	}
	if len(mismatches) > 0 {
		return finding{errors.Join(mismatches...)}
	}
	if missing == len(cpus) {
		return errors.New("nothing was checked: no gcc is installed")
	}
	return nil
}
