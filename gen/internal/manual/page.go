// Package manual reads from man pages how functions report failure.
package manual

import (
	"compress/gzip"
	"io"
	"io/fs"
	"regexp"
	"strings"
)

const maxPageSize = 1 << 20

var (
	pageFile = regexp.MustCompile(`^(\w+)\.3\w*(\.md|\.in)?(\.gz)?$`)
	heading  = regexp.MustCompile(`^(?:\.S[Hh]|#)\s+"?([^"]*)`)
	request  = regexp.MustCompile(`^\.\S*\s*`)
	// layout matches the roff requests whose arguments are no text.
	layout = regexp.MustCompile(`^[.'](\\"|(IP|TP|RS|in|sp|ne|ti|nr|if|ie|el)\b)`)
	markup = regexp.MustCompile(`\\f(\[\w*\]|\(..|.)|\\[&,/|^c]|\(3\w*\)|\(\s*\)|["*` + "`]")
	minus  = strings.NewReplacer(`\-`, "-", `\(mi`, "-", "−", "-", `\_`, "_", `\ `, " ")
	// A sentence ends at a full stop, or with its paragraph.
	sentenceEnd = regexp.MustCompile(`\.(\s|$)|\n\n`)
	word        = regexp.MustCompile(`\w+`)
	// declared passes over a parameter, which may have some function's name.
	declared = regexp.MustCompile(`\w+\s*\(`)
)

// page is the plain text of one page's sections, by their headings.
type page map[string]string

// readPage takes roff or Markdown. A page that cannot be read is empty.
func readPage(dir fs.FS, name string) page {
	if info, err := fs.Stat(dir, name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := dir.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	var source io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		if source, err = gzip.NewReader(file); err != nil {
			return nil
		}
	}
	text, err := io.ReadAll(io.LimitReader(source, maxPageSize))
	if err != nil {
		return nil
	}
	sections, section := map[string][]string{}, ""
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if match := heading.FindStringSubmatch(line); match != nil {
			section = strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(match[1])), "S")
			continue
		}
		if layout.MatchString(line) {
			line = ""
		}
		sections[section] = append(sections[section], request.ReplaceAllString(line, ""))
	}
	p := page{}
	for section, lines := range sections {
		p[section] = markup.ReplaceAllString(minus.Replace(strings.Join(lines, "\n")), "")
	}
	return p
}

// results returns what the page says about the result of each function that it
// describes. A sentence is about the functions that it names, or else about
// those of the sentence before it. At first that is all of them.
func (p page) results(title string, isFunction func(name string) bool) map[string][]string {
	named := func(text string, wanted func(string) bool) (names []string) {
		for _, name := range word.FindAllString(text, -1) {
			if wanted(name) {
				names = append(names, name)
			}
		}
		return names
	}
	listed, _, _ := strings.Cut(p["NAME"], " - ")
	subjects := named(title+" "+listed+" "+strings.Join(declared.FindAllString(p["SYNOPSI"], -1), " "), isFunction)
	said := map[string][]string{}
	for _, name := range subjects {
		said[name] = nil
	}
	for _, sentence := range sentenceEnd.Split(p["RETURN VALUE"], -1) {
		if names := named(sentence, func(name string) bool { _, ok := said[name]; return ok }); names != nil {
			subjects = names
		}
		for _, name := range subjects {
			said[name] = append(said[name], strings.Join(strings.Fields(sentence), " "))
		}
	}
	return said
}
