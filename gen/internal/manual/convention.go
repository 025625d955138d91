package manual

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/genverbs/verbs/gen/model"
)

// Finding is the convention that a page describes.
type Finding struct {
	Errors model.Convention
	// Page is the page's name, without its section.
	Page string
}

// Conventions returns, by name, the functions whose pages describe a convention
// that suits their result. Each of dirs holds pages of section 3. A function's
// own page counts before one that it shares, and then the earlier directory.
func Conventions(functions []*model.Function, dirs ...fs.FS) map[string]Finding {
	byName, families := map[string]*model.Function{}, map[string]bool{}
	for _, f := range functions {
		byName[f.Name], families[family(f.Name)] = f, true
	}
	found := map[string]Finding{}
	for _, dir := range dirs {
		if dir == nil {
			continue
		}
		entries, _ := fs.ReadDir(dir, ".") // most directories have no manual beside them
		for _, entry := range entries {
			file := pageFile.FindStringSubmatch(entry.Name())
			if file == nil || !families[family(file[1])] {
				continue
			}
			title := file[1]
			for name, sentences := range readPage(dir, entry.Name()).results(title, func(name string) bool { return byName[name] != nil }) {
				earlier, known := found[name]
				if errors := convention(byName[name].Result, sentences); errors != "" && (!known || name == title && name != earlier.Page) {
					found[name] = Finding{errors, title}
				}
			}
		}
	}
	return found
}

// family is the start that a function's name shares with that of its page.
func family(name string) string { return name[:min(len(name), 3)] }

var (
	null    = regexp.MustCompile(`\bNULL\b`)
	failure = regexp.MustCompile(`(?i)fail|error|errno`)
	zero    = regexp.MustCompile(`(?i)\b(0|zero),? (is returned )?(on|upon|if|when|for|in case of) [^,]*succe|succe[^,]*,? [^,]*\b(returns? (0|zero)|(0|zero) is returned)\b`)
	value   = regexp.MustCompile(`(?i)\b(number|length|size|count) of|descriptor|handle\b|index|\bid\b|non-?negative|>= ?0|returns? 1\b|(0|zero) or (a )?(positive|more|greater)`)

	minusOne      = regexp.MustCompile(`(^|[\s(])-1\b`)
	errno         = regexp.MustCompile(`\berrno\b`)
	negatedErrno  = regexp.MustCompile(`(^|\s)-\s?(errno|ERRNO|E[A-Z]{2,})\b|\bnega(tive|ted) errno`)
	returnedErrno = regexp.MustCompile(`(?i)value of errno|errno value|errno (is|will be) returned|\+errno|(or|and) (an? )?errno (on|upon|in case)`)
	negative      = regexp.MustCompile(`(?i)(^|\s)negative|< ?0`)
	nonZero       = regexp.MustCompile(`(?i)non-?zero|returns? (an? |the )?error (code|number|value)|or (an? |the )?error (code|number|value)`)
)

// convention returns "" unless the sentences tell both success and failure.
func convention(result *model.Type, sentences []string) model.Convention {
	if result.Kind == model.KindPointer {
		if slices.ContainsFunc(sentences, func(s string) bool { return null.MatchString(s) && failure.MatchString(s) }) {
			return model.ConventionNull
		}
		return ""
	}
	if result.Kind != model.KindInt || !result.Signed || result.Size < 4 {
		return ""
	}
	// A page for several functions may tell of those that return pointers too.
	says := strings.Join(slices.DeleteFunc(slices.Clone(sentences), null.MatchString), ". ")
	// What success returns is told first. Later sentences are about other things.
	valueAt, zeroAt := value.FindStringIndex(says), zero.FindStringIndex(says)
	either := func(forStatus, forValue model.Convention) model.Convention {
		switch {
		case valueAt != nil && (zeroAt == nil || valueAt[1] <= zeroAt[1]):
			return forValue
		case zeroAt != nil:
			return forStatus
		}
		return ""
	}
	switch {
	case minusOne.MatchString(says) && errno.MatchString(says) && !nonZero.MatchString(says):
		return either(model.ConventionMinusOne, model.ConventionValue)
	case minusOne.MatchString(says):
		return either(model.ConventionCode, model.ConventionCountOrCode)
	case negatedErrno.MatchString(says):
		return either(model.ConventionErrno, model.ConventionCount)
	case returnedErrno.MatchString(says):
		return either(model.ConventionErrno, "")
	case negative.MatchString(says):
		return either(model.ConventionCode, model.ConventionCountOrCode)
	case nonZero.MatchString(says):
		return either(model.ConventionCode, "")
	}
	return ""
}
