package emit

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/dave/jennifer/jen"

	"github.com/genverbs/verbs/gen/model"
)

const commentWidth = 80

// documented puts a comment above a declaration. Empty paragraphs are left out.
func documented(declaration jen.Code, paragraphs ...string) jen.Code {
	return jen.Op(commentText(paragraphs...)).Line().Add(declaration)
}

// commentText wraps paragraphs as line comments, in which nothing can be a
// directive to the Go tools.
func commentText(paragraphs ...string) string {
	var out []string
	for _, paragraph := range paragraphs {
		words := strings.Fields(printable(paragraph))
		if len(words) > 0 && len(out) > 0 {
			out = append(out, "//")
		}
		for i, word := range words {
			if strings.HasPrefix(word, "+build") {
				word = `"` + word + `"`
			}
			if i == 0 || len(out[len(out)-1])+1+len(word) > commentWidth {
				out = append(out, "//")
			}
			out[len(out)-1] += " " + word
		}
	}
	return strings.Join(out, "\n")
}

// lineComment follows code on its line.
func lineComment(text string) jen.Code {
	return jen.Op("// " + strings.Join(strings.Fields(strings.ReplaceAll(printable(text), "+build", "build")), " "))
}

// cDeclaration declares a constant as C would, had it a type of its own.
func cDeclaration(c *model.Constant) string {
	switch t := c.Type; {
	case t.Kind == model.KindArray:
		return fmt.Sprintf("char %s[%d]", c.Name, t.Len)
	case t.Kind == model.KindFloat:
		return map[int64]string{4: "float ", 8: "double "}[t.Size] + c.Name
	case isVoidPointer(t):
		return "void *" + c.Name
	case !t.IsInteger():
		return c.Name + ", a pointer"
	}
	name := map[int64]string{1: "char ", 2: "short ", 4: "int ", 8: "long "}[c.Type.Size]
	if !c.Type.Signed {
		name = "unsigned " + name
	}
	return name + c.Name
}

// conventions say where a function's error comes from.
var conventions = map[model.Convention]string{
	model.ConventionErrno:           "C returns 0, or an errno that becomes the error.",
	model.ConventionNull:            "When C returns NULL, the error holds errno.",
	model.ConventionNullUnsupported: "When C returns NULL, the error is EOPNOTSUPP.",
	model.ConventionMinusOne:        "When C returns other than 0, the error holds errno.",
	model.ConventionCode:            "When C returns other than 0, the error holds that as its Code, and errno.",
	model.ConventionValue:           "When C returns -1, the error holds errno.",
	model.ConventionCount:           "A negative result from C is an errno, and becomes the error.",
	model.ConventionCountOrCode:     "When C returns a negative result, the error holds that as its Code.",
	model.ConventionPoll:            "C returns 0 for true, ENOENT for false, or another errno that becomes the error.",
}

func errorSentence(f *model.Function, fails bool) string {
	if text := conventions[convention(f)]; text != "" || !fails {
		return text
	}
	if f.Result.Kind != model.KindVoid {
		return "The result is C's own: an error means only that the call could not be made."
	}
	return "C reports no failure: an error means that the call could not be made."
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// summary is the first paragraph of a declaration's comment.
func summary(goName, doc, cName string) string {
	if doc == "" {
		return goName + " is C's " + cName + "."
	}
	return goName + " " + doc + " In C it is " + cName + "."
}
