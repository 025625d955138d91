package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"strings"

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
			m, report, advice, err := update(ctx, operands[0], path)
			if err != nil {
				return err
			}
			if err := report.WriteText(stdout); err != nil {
				return err
			}
			_, err = io.WriteString(stdout, advice+"\n"+summarize(m, nil, *verbose))
			return err
		}
	},
}

// update does all that can fail for a reason of its input before it writes the
// pin and the bindings, in one step.
func update(ctx context.Context, version, path string) (_ *model.Model, _ *diff.Report, advice string, _ error) {
	if !exists(pinFile) {
		return nil, nil, "", errors.New("no " + pinFile + " here: update runs in the repository's root; elsewhere, use generate -headers VERSION")
	}
	config, err := await(ctx, new(inputs).rules)
	if err != nil {
		return nil, nil, "", err
	}
	next := config
	if next.Release, err = releaseToPin(ctx, config.Pin, version, path); err != nil {
		return nil, nil, "", err
	}
	if next.Pin, err = pinOf(next.Release, config.Pin, path != ""); err != nil {
		return nil, nil, "", err
	}
	if config.Release, err = config.Pin.Find(ctx); err != nil {
		return nil, nil, "", fmt.Errorf("the release to compare with: %w", err)
	}
	before, err := load(ctx, config)
	if err != nil {
		return nil, nil, "", fmt.Errorf("rdma-core %s: %w", config.Pin.Version, err)
	}
	after, err := load(ctx, next)
	if err != nil {
		return nil, nil, "", fmt.Errorf("rdma-core %s: %w", next.Pin.Version, err)
	}
	report, err := compare(ctx, before, after)
	if err != nil {
		return nil, nil, "", err
	}
	files, err := emit(ctx, after, false)
	if err != nil {
		return nil, nil, "", err
	}
	files[pinFile] = next.Pin.Marshal()
	return after, report, keepAdvice(report) + suggestions(after, next.Release), write(ctx, files, ".")
}

// releaseToPin refuses headers that are not what version says.
func releaseToPin(ctx context.Context, pin *headers.Pin, version, path string) (*headers.Release, error) {
	if !looksLikeVersion.MatchString(version) {
		return nil, fmt.Errorf("%q is not an rdma-core version such as %s", version, pin.Version)
	}
	if path == "" {
		return fetchRelease(ctx, pin, version)
	}
	release, err := openRelease(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case release.Version != "" && !sameVersion(version, release.Version):
		return nil, fmt.Errorf("%s holds rdma-core %s, not %s", path, release.Version, version)
	}
	release.Version = strings.TrimPrefix(version, "v")
	return release, nil
}

// pinOf marks headers from a path as a snapshot, unless they are the pinned
// release, and caches them, since they may not be there to fetch.
func pinOf(release *headers.Release, old *headers.Pin, fromPath bool) (*headers.Pin, error) {
	pin, err := headers.NewPin(release)
	if err != nil {
		return nil, err
	}
	if pin.Snapshot = fromPath && (old.Snapshot || pin.Version != old.Version || !maps.Equal(pin.Headers, old.Headers)); pin.Snapshot {
		_ = pin.Store(release) // without a cache, later runs need -headers, and say so
	}
	return pin, nil
}

// keepAdvice names the rule that keeps each Go name as it was, and the names that none keeps.
func keepAdvice(report *diff.Report) string {
	var text strings.Builder
	var lost []string
	heading := ""
	for _, c := range report.Changes {
		switch {
		case c.Keep != "" && c.Package != heading:
			heading = c.Package
			fmt.Fprintf(&text, "\nTo keep the old Go names, add under [keep] in %s/%s.toml, and generate again:\n", rulesDir, c.Package)
			fallthrough
		case c.Keep != "":
			fmt.Fprintf(&text, "  %s\n", c.Keep)
		case c.BreaksAPI:
			lost = append(lost, c.Package+": "+c.Name)
		}
	}
	section(&text, "\nNo [keep] rule hides these, as C itself has changed", lost, -1)
	return text.String()
}
