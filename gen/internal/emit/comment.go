package emit

import (
	"strings"
	"unicode"

	"github.com/dave/jennifer/jen"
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
