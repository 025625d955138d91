package survey

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// headerName matches what a rules file accepts, and so what is safe in an #include.
var headerName = regexp.MustCompile(`^[A-Za-z0-9_./+-]+$`)

// locate names each requested header as #include does, and adds the directories that this takes.
func (s *surveyor) locate(cpu string) error {
	for _, given := range s.Request.Headers {
		name, err := s.locateOne(cpu, given)
		if err != nil {
			return err
		}
		if !headerName.MatchString(name) {
			return fmt.Errorf("%q: a header's name may hold only letters, digits and _ . / + -", name)
		}
		if !slices.Contains(s.Includes, name) {
			s.Includes = append(s.Includes, name)
		}
	}
	for _, dir := range s.searchPath(cpu)[1:] {
		// The prefix is above the nearest directory that is named include.
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if manual := filepath.Join(filepath.Dir(dir), "share", "man", "man3"); filepath.Base(dir) == "include" && !slices.Contains(s.Manuals, manual) {
				s.Manuals = append(s.Manuals, manual)
			}
		}
	}
	return nil
}

func (s *surveyor) locateOne(cpu, given string) (string, error) {
	if fs.ValidPath(given) && !isFile(given) {
		if s.find(cpu, given) != "" {
			return given, nil
		}
		return given, s.addSubdirectory(cpu, given)
	}
	if !isFile(given) {
		return "", fmt.Errorf("%s: no such file", given)
	}
	full := absolute(given)
	name, root := nameIn(s.searchPath(cpu), full)
	if root == "" {
		dir := filepath.Dir(given)
		if before, _, ok := strings.Cut("/"+dir+"/", "/include/"); ok {
			dir = filepath.Clean((before + "/include")[1:])
		}
		s.Result.IncludeDirs = append(s.Result.IncludeDirs, dir)
		name, _ = nameIn(s.searchPath(cpu), full)
	}
	if found := s.find(cpu, name); found != full && filepath.Dir(found) != filepath.Join(s.releaseDir(), filepath.Dir(name)) {
		return "", fmt.Errorf("%s is hidden by %s, which #include <%s> finds first", given, found, name)
	}
	return name, nil
}

// find returns the path that #include <name> leads to, or "".
func (s *surveyor) find(cpu, name string) string {
	for _, dir := range s.searchPath(cpu) {
		if path := filepath.Join(dir, name); isFile(path) {
			return path
		}
	}
	return ""
}

// addSubdirectory finds a library that is installed one level down, as in
// /usr/include/libnl3. It may keep a part under the same name in the CPU's own directory.
func (s *surveyor) addSubdirectory(cpu, name string) error {
	var subs []string
	for _, dir := range s.system[cpu] {
		entries, _ := os.ReadDir(dir) // gcc lists only those that exist
		for _, entry := range entries {
			if isFile(filepath.Join(dir, entry.Name(), name)) && !slices.Contains(subs, entry.Name()) {
				subs = append(subs, entry.Name())
			}
		}
	}
	if len(subs) == 0 {
		return fmt.Errorf("%s: no such header is installed; -I adds a directory", name)
	} else if len(subs) > 1 {
		return fmt.Errorf("%s is installed under each of %s; choose its directory with -I", name, strings.Join(subs, ", "))
	}
	for _, dir := range s.system[cpu] {
		if info, err := os.Stat(filepath.Join(dir, subs[0])); err == nil && info.IsDir() {
			s.Result.IncludeDirs = append(s.Result.IncludeDirs, filepath.Join(dir, subs[0]))
		}
	}
	return nil
}

// nameIn returns a file's name below the innermost of dirs that holds it, and that directory.
func nameIn(dirs []string, file string) (name, root string) {
	for _, dir := range dirs {
		if rel, err := filepath.Rel(dir, file); err == nil && filepath.IsLocal(rel) && len(dir) > len(root) {
			name, root = filepath.ToSlash(rel), dir
		}
	}
	return name, root
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
