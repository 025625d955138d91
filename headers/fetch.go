package headers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"

	"github.com/genverbs/verbs/internal/cachedir"
)

// systemPrefixes may hold the pinned release already.
var systemPrefixes = []string{"/usr/local", "/usr"}

// Fetch returns a release by its version, such as "64.0" or "64". It looks in the
// cache, then asks conda-forge if micromamba, mamba or conda is on PATH, then
// downloads upstream's tarball, and caches what it gets. The pinned version is
// found and checked as by [Pin.Find].
func Fetch(ctx context.Context, version string) (*Release, error) {
	version, err := canonicalVersion(version)
	if err != nil {
		return nil, err
	}
	if pin := Pinned(); pin.Version == version && !pin.Snapshot {
		return pin.Find(ctx)
	}
	return find(ctx, version, func(release *Release) error {
		if release.Version != "" && release.Version != version {
			return fmt.Errorf("holds rdma-core %s, want %s", release.Version, version)
		}
		return nil
	}, condaForge, upstream)
}

// Find returns exactly the pinned headers, from the first of: the cache, system
// headers that match, conda-forge, upstream's tarball. A wrong hash in the cache
// or in a download is an error, not a reason to look further.
func (p *Pin) Find(ctx context.Context) (*Release, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	if release := p.cachedSnapshot(); release != nil {
		return release, nil
	}
	release, err := find(ctx, p.Version, p.restrict, source{"system headers", p.fromSystem}, condaForge, upstream)
	if err != nil && p.Snapshot {
		err = fmt.Errorf("the pin is of a snapshot, which `genverbs update %s -headers PATH` puts into the cache: %w", p.Version, err)
	}
	return release, err
}

// restrict checks a release, and drops the headers that the pin cannot vouch for.
func (p *Pin) restrict(release *Release) error {
	if err := p.Check(release); err != nil {
		return err
	}
	files := fstest.MapFS{}
	for name := range p.Headers {
		data, err := readLimited(release.FS, name)
		if err != nil {
			return err
		}
		files[name] = &fstest.MapFile{Data: data}
	}
	release.FS = files
	return nil
}

func (p *Pin) fromSystem(context.Context, string) (*Release, error) {
	for _, prefix := range systemPrefixes {
		if release, err := open(prefix); err == nil && p.Check(release) == nil {
			release.Manual = nil // most of it is not rdma-core's, and would be cached
			return release, nil
		}
	}
	return nil, fmt.Errorf("none under %s match", strings.Join(systemPrefixes, " or "))
}

func (r *Release) copyTo(dir string) error {
	if r.Manual != nil && exists(r.Manual, ".") {
		if err := os.CopyFS(filepath.Join(dir, manualDir), r.Manual); err != nil {
			return err
		}
	}
	return os.CopyFS(dir, r.FS)
}

// A source is one place to get a release from.
type source struct {
	name string
	get  func(ctx context.Context, version string) (*Release, error)
}

func find(ctx context.Context, version string, accept func(*Release) error, sources ...source) (*Release, error) {
	cache, cacheErr := cachedir.Path("headers", version)
	if _, err := os.Stat(cache); cacheErr == nil && err == nil {
		release, err := open(cache)
		if err == nil {
			err = accept(release)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w; delete that directory to fetch it again", cache, err)
		}
		release.Version = version
		return release, nil
	}

	var failures []string
	for _, source := range sources {
		release, err := source.get(ctx, version)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("fetching rdma-core %s: %w", version, ctx.Err())
		}
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", source.name, err))
			continue
		}
		if err := accept(release); err != nil {
			return nil, fmt.Errorf("%s: %w", source.name, err)
		}
		release.Version = version
		if cacheErr == nil {
			// A read-only cache costs the next run time, and this one nothing.
			_ = cachedir.Publish(cache, release.copyTo)
		}
		return release, nil
	}
	return nil, fmt.Errorf("cannot get rdma-core %s (%s)", version, strings.Join(failures, "; "))
}
