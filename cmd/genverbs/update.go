package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/diff"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

var updateCommand = command{
	name: "update", operands: []string{"VERSION"},
	help: "move the pin, regenerate and list what changed",
	setup: func(flags *flag.FlagSet) action {
		var path string
		flags.Func("headers", "take the new release from this `path` instead of fetching it", setTo(&path))
		verbose := declareVerbose(flags)
		return func(ctx context.Context, operands []string, stdout io.Writer) error {
			m, report, err := update(ctx, operands[0], path)
			if err != nil {
				return err
			}
			if err := report.WriteText(stdout); err != nil {
				return err
			}
			_, err = io.WriteString(stdout, "\n"+summarize(m, nil, *verbose))
			return err
		}
	},
}

// update does all that can fail for a reason of its input before it writes the
// pin and the bindings, in one step.
func update(ctx context.Context, version, path string) (*model.Model, *diff.Report, error) {
	if !exists(pinFile) {
		return nil, nil, errors.New("no " + pinFile + " here: update runs in the repository's root; elsewhere, use generate -headers VERSION")
	}
	config, err := new(inputs).rules()
	if err != nil {
		return nil, nil, err
	}
	next := config
	if next.Release, err = releaseToPin(ctx, config.Pin, version, path); err != nil {
		return nil, nil, err
	}
	if next.Pin, err = headers.NewPin(next.Release); err != nil {
		return nil, nil, err
	}
	if config.Release, err = config.Pin.Find(ctx); err != nil {
		return nil, nil, fmt.Errorf("the release to compare with: %w", err)
	}
	before, err := gen.Load(config)
	if err != nil {
		return nil, nil, fmt.Errorf("rdma-core %s: %w", config.Pin.Version, err)
	}
	after, err := gen.Load(next)
	if err != nil {
		return nil, nil, fmt.Errorf("rdma-core %s: %w", next.Pin.Version, err)
	}
	for _, p := range before.Packages {
		if after.Package(p.Name) == nil {
			return nil, nil, fmt.Errorf("rdma-core %s lacks %s; to drop the package, delete %s/%s.toml and %s first",
				next.Pin.Version, p.Headers[0], rulesDir, p.Name, p.Dir)
		}
	}
	report, err := diff.Compare(before, after)
	if err != nil {
		return nil, nil, err
	}
	files, err := gen.Emit(after)
	if err != nil {
		return nil, nil, err
	}
	files[pinFile] = next.Pin.Marshal()
	return after, report, write(ctx, files, ".")
}

// releaseToPin refuses headers that are not what version says.
func releaseToPin(ctx context.Context, pin *headers.Pin, version, path string) (*headers.Release, error) {
	if !looksLikeVersion.MatchString(version) {
		return nil, fmt.Errorf("%q is not an rdma-core version such as %s", version, pin.Version)
	}
	if path == "" {
		return fetchRelease(ctx, pin, version)
	}
	release, err := headers.Open(path)
	switch {
	case err != nil:
		return nil, err
	case release.Version != "" && !sameVersion(version, release.Version):
		return nil, fmt.Errorf("%s holds rdma-core %s, not %s", path, release.Version, version)
	case sameVersion(version, pin.Version):
		if err := pin.Check(release); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	release.Version = strings.TrimPrefix(version, "v")
	return release, nil
}
