package cpp

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
)

// Dir is a directory of headers. Preprocessors that share one read each file
// once, and may not run at the same time.
type Dir struct {
	fs    fs.FS
	files map[string]*file // nil for one that is not there
}

// NewDir returns the directory at the root of tree.
func NewDir(tree fs.FS) *Dir { return &Dir{fs: tree, files: map[string]*file{}} }

type file struct {
	// name is the path below its directory, as #include gives it.
	name   string
	lines  [][]token
	tokens int
}

// reading is how far a file has been read.
type reading struct {
	*file
	// dir is the index of its directory.
	dir int
	// line is what remains of whole, the line at hand.
	line, whole []token
	rest        [][]token
	groups      []group
	// renumbered says that a #line was passed. Positions stay the true ones.
	renumbered bool
}

func (d *Dir) open(name string) *file {
	f, known := d.files[name]
	if known || !fs.ValidPath(name) {
		return f
	}
	text, err := read(d.fs, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
	case err != nil:
		failAt(name, 0, "%v", err)
	case len(text) > maxHeaderSize:
		failAt(name, 0, "larger than the limit of %d MiB for a header", maxHeaderSize>>20)
	default:
		f = &file{name: name}
		f.lines, f.tokens = scan(name, string(text))
	}
	d.files[name] = f
	return f
}

// read takes only a regular file for a header: opening a pipe may never return.
func read(tree fs.FS, name string) ([]byte, error) {
	if info, err := fs.Stat(tree, name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	f, err := tree.Open(name)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(f, maxHeaderSize+1))
	return text, errors.Join(err, f.Close())
}

// Has reports whether #include <name> would find a header.
func (p *Preprocessor) Has(name string) (found bool, err error) {
	err = catch(func() {
		f, _ := p.search(name, 0)
		found = f != nil
	})
	return found, err
}

// Included reports whether a header of this name has been read.
func (p *Preprocessor) Included(name string) bool { return p.included[name] }

func (p *Preprocessor) search(name string, from int) (*file, int) {
	for i := from; i < len(p.dirs); i++ {
		if f := p.dirs[i].open(path.Clean(name)); f != nil {
			if _, seen := p.seen[f]; !seen {
				if p.seen[f], p.sourceTokens = false, p.sourceTokens+f.tokens; p.sourceTokens > maxSourceTokens {
					failAt(f.name, 0, tooManySourceTokens, maxSourceTokens)
				}
			}
			return f, i
		}
	}
	return nil, 0
}

// find looks for the header that the operand of an #include names.
func (p *Preprocessor) find(operand []token, next bool) (f *file, dir int, spelling string) {
	if len(operand) > 0 && operand[0].kind == identifier {
		operand = p.expandAll(operand, false)
	}
	if len(operand) > 0 && operand[0].kind != punctuator {
		operand = operand[:1]
	}
	spelling = spell(operand)
	n, from := len(spelling), p.current()
	isQuoted := n > 2 && spelling[0] == '"' && spelling[n-1] == '"'
	if !isQuoted && (n <= 2 || spelling[0] != '<' || spelling[n-1] != '>') || strings.ContainsAny(spelling[1:n-1], `"\`) {
		p.fail("%.100q is not the name of a header", spelling)
	}
	name := spelling[1 : n-1]
	if next {
		f, dir = p.search(name, from.dir+1)
		return f, dir, spelling
	}
	if isQuoted {
		// The directories are one tree, in which a stand-in hides its neighbour too.
		f, dir = p.search(path.Join(path.Dir(from.name), name), 0)
	}
	if f == nil {
		f, dir = p.search(name, 0)
	}
	return f, dir, spelling
}

func (p *Preprocessor) include(directive string, operand []token) {
	f, dir, spelling := p.find(operand, directive == "include_next")
	switch p.includes++; {
	case f == nil:
		p.fail("include file not found: %s", spelling)
	case len(p.files) > maxIncludeDepth:
		p.fail("includes nest deeper than the limit of %d", maxIncludeDepth)
	case p.includes > maxIncludes:
		p.fail("more includes than the limit of %d", maxIncludes)
	case directive == "import" && p.included[f.name]:
		p.seen[f] = true
	case !p.seen[f]:
		p.included[f.name], p.seen[f] = true, directive == "import"
		// Reading a file again costs as much as expanding it would.
		if p.work += len(f.lines); p.work > maxWork {
			p.spend()
		}
		p.files = append(p.files, &reading{file: f, dir: dir, rest: f.lines})
	}
}
