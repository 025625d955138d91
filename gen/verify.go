package gen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/internal/rules"
	"github.com/genverbs/verbs/gen/internal/verify"
	"github.com/genverbs/verbs/gen/model"
)

// ErrMismatch is what [Verify] wraps when gcc disagrees with a model.
var ErrMismatch = errors.New("gcc disagrees")

// maxMismatches bounds a message: one wrong size moves every member after it.
const maxMismatches = 20

// Verify checks that every size, alignment, offset, bitfield, constant and prototype
// that m's packages declare is what gcc computes for cpu, one of [model.CPUs], and
// returns how many it compared. It passes over a package that is not for cpu.
// Config is what m was loaded with.
//
// gcc reads the real C library's headers, and a stand-in only where there is no
// real header. Nothing that it compiles is run. The compiler is the one on PATH
// that is named like aarch64-linux-gnu-gcc, or for this machine's own CPU plain
// gcc; if there is none, the error matches [os/exec.ErrNotFound].
func Verify(ctx context.Context, config Config, m *model.Model, cpu string) (checked int, err error) {
	if config.Release == nil {
		return 0, errors.New("no release to verify against: Config.Release is nil")
	}
	// This is what makes the model's names safe to write into C.
	if err := m.Validate(); err != nil {
		return 0, err
	}
	all, _, err := config.rules()
	if err != nil {
		return 0, err
	}
	compiler, err := verify.NewCompiler(cpu, config.Release.FS)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, compiler.Close()) }()

	var mismatches []string
	for _, p := range m.Packages {
		if !slices.Contains(p.Targets(), cpu) {
			continue
		}
		r := rulesOf(p, all)
		standIns, includes, err := config.directories(r)
		if err != nil {
			return 0, err
		}
		n, found, err := compiler.Check(ctx, p, includes, standIns, r.file.SystemHeaders)
		if err != nil {
			return 0, fmt.Errorf("package %s on %s: %w", p.Name, cpu, err)
		}
		checked, mismatches = checked+n, append(mismatches, found...)
	}
	if len(mismatches) == 0 {
		return checked, nil
	}
	shown := mismatches[:min(len(mismatches), maxMismatches)]
	if rest := len(mismatches) - len(shown); rest > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", rest))
	}
	return checked, fmt.Errorf("%w on %s:\n  %s", ErrMismatch, cpu, strings.Join(shown, "\n  "))
}

// rulesOf finds the rules that p came from, even if a program has renamed it.
func rulesOf(p *model.Package, all []*Rules) *Rules {
	i := slices.IndexFunc(all, func(r *Rules) bool { return r.Package() == p.Name })
	if i < 0 {
		i = slices.IndexFunc(all, func(r *Rules) bool { return slices.Equal(r.file.Headers, p.Headers) })
	}
	if i < 0 {
		return &Rules{file: new(rules.File)}
	}
	return all[i]
}
