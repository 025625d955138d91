package headers

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
)

var (
	versionSyntax = regexp.MustCompile(`^v?([1-9]\d{0,3})(?:\.(0|[1-9]\d{0,3}))?$`)
	// libibverbs is versioned ABI.MINOR.RELEASE, as in 1.18.65.0.
	pkgConfigVersion = regexp.MustCompile(`(?m)^Version: *\d+\.\d+\.(\d+\.\d+)\s*$`)
	libraryVersion   = regexp.MustCompile(`\.so\.\d+\.\d+\.(\d+\.\d+)$`)
)

// canonicalVersion spells "64" and "v64.0" as "64.0". Only its result may reach
// a path, an address or a command line.
func canonicalVersion(version string) (string, error) {
	match := versionSyntax.FindStringSubmatch(version)
	if match == nil {
		return "", fmt.Errorf("%q is not an rdma-core version such as 65.0", version)
	}
	return match[1] + "." + cmp.Or(match[2], "0"), nil
}

// installedVersion returns the release that a prefix holds, or "".
func installedVersion(prefix fs.FS) string {
	for _, lib := range []string{"lib", "lib64", "lib/*-linux-*"} {
		configs, _ := fs.Glob(prefix, lib+"/pkgconfig/libibverbs.pc") // the patterns are valid
		for _, name := range configs {
			if data, err := readLimited(prefix, name); err == nil {
				if match := pkgConfigVersion.FindSubmatch(data); match != nil {
					return string(match[1])
				}
			}
		}
		// Several libraries are the remains of upgrades, and tell nothing.
		if libraries, _ := fs.Glob(prefix, lib+"/libibverbs.so.*.*"); len(libraries) == 1 {
			if match := libraryVersion.FindStringSubmatch(libraries[0]); match != nil {
				return match[1]
			}
		}
	}
	return ""
}
