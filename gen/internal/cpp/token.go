package cpp

import (
	"regexp"
	"strings"
)

type kind uint8

const (
	// end is no token: the end of the input.
	end kind = iota
	identifier
	number
	character
	stringLiteral
	headerName
	punctuator
	// pragma holds a whole #pragma line, without that word.
	pragma
	// placemarker stands for an empty argument next to ##.
	placemarker
)

type token struct {
	text string
	// macro is the object-like macro that this number is the whole body of.
	macro *Macro
	line  int32
	kind  kind
	// space says that white space comes before it.
	space bool
	// expanded says that it comes out of a macro, or next to where one was.
	expanded bool
	// painted says that it names a macro that may never be expanded here.
	painted bool
}

func (t token) is(punctuation string) bool { return t.kind == punctuator && t.text == punctuation }

// spell joins tokens, with one space where they had any.
func spell(tokens []token) string {
	var text strings.Builder
	for i, t := range tokens {
		if i > 0 && t.space {
			text.WriteByte(' ')
		}
		text.WriteString(t.text)
	}
	return text.String()
}

// scanner splits text into lines of tokens.
type scanner struct {
	text string
	at   int
	line int32
	// splices holds the offsets, not yet passed, at which a line was continued.
	splices []int
}

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	splice   = regexp.MustCompile(`\\[ \t]*\n`)
	digraphs = map[string]string{"<:": "[", ":>": "]", "<%": "{", "%>": "}", "%:": "#", "%:%:": "##"}
	// longPunctuators has the longest first.
	longPunctuators = strings.Fields("%:%: ... <<= >>= -> ++ -- << >> <= >= == != && || *= /= %= += -= &= ^= |= ## <: :> <% %> %:")
)

// scan returns the lines of a file that are not empty, and counts their tokens.
func scan(name, text string) (lines [][]token, count int) {
	s := scanner{line: 1}
	var joined strings.Builder
	for i, part := range splice.Split(newlines.Replace(strings.TrimPrefix(text, "\ufeff")), -1) {
		if i > 0 {
			s.splices = append(s.splices, joined.Len())
		}
		joined.WriteString(part)
	}
	s.text = joined.String()
	var line []token
	for space := false; ; {
		for len(s.splices) > 0 && s.splices[0] <= s.at {
			s.splices, s.line = s.splices[1:], s.line+1
		}
		rest := s.text[s.at:]
		switch {
		case rest == "" || rest[0] == '\n':
			if len(line) > 0 {
				lines, line = append(lines, append([]token(nil), line...)), line[:0]
			}
			if rest == "" {
				return lines, count
			}
			s.at, s.line, space = s.at+1, s.line+1, true
		case strings.IndexByte(" \t\f\v\x00", rest[0]) >= 0:
			s.at, space = s.at+1, true
		case strings.HasPrefix(rest, "//"):
			comment, _, _ := strings.Cut(rest, "\n")
			s.at += len(comment)
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				failAt(name, s.line, "a comment that never ends")
			}
			s.at, s.line, space = s.at+len(comment)+4, s.line+int32(strings.Count(comment, "\n")), true
		default:
			t, length := firstToken(rest, len(line) == 2 && line[0].is("#") && (strings.HasPrefix(line[1].text, "include") || line[1].text == "import"))
			t.line, t.space = s.line, space
			line, s.at, space = append(line, t), s.at+length, false
			if count++; count > maxSourceTokens {
				failAt(name, s.line, tooManySourceTokens, maxSourceTokens)
			}
		}
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c == '$' || c >= 0x80
}

// isUniversalName reports whether text begins with a letter that is spelled like \u00e9.
func isUniversalName(text string) bool {
	return len(text) > 1 && text[0] == '\\' && text[1]|0x20 == 'u'
}

// firstToken returns the token that text begins with, and its length there.
func firstToken(text string, inInclude bool) (token, int) {
	n, k := 1, punctuator
	switch c := text[0]; {
	case isDigit(c) || c == '.' && len(text) > 1 && isDigit(text[1]):
		k = number
		for n < len(text) && (isWordByte(text[n]) || text[n] == '.' ||
			(text[n] == '+' || text[n] == '-') && strings.IndexByte("eEpP", text[n-1]) >= 0) {
			n++
		}
	case isWordByte(c) || isUniversalName(text):
		for k = identifier; n < len(text) && (isWordByte(text[n]) || isUniversalName(text[n:])); {
			n++
		}
		if word := text[:n]; n < len(text) && (text[n] == '"' || text[n] == '\'') && (word == "L" || word == "u" || word == "U" || word == "u8") {
			k, n = quoted(text, n)
		}
	case c == '"' || c == '\'':
		k, n = quoted(text, 0)
	case c == '<' && inInclude:
		if i := strings.IndexAny(text, ">\n"); i > 0 && text[i] == '>' {
			k, n = headerName, i+1
		}
	default:
		for _, p := range longPunctuators {
			if p[0] == c && strings.HasPrefix(text, p) {
				if plain, ok := digraphs[p]; ok {
					return token{kind: k, text: plain}, len(p)
				}
				n = len(p)
				break
			}
		}
	}
	return token{kind: k, text: text[:n]}, n
}

// quoted finds the end of the literal that opens at text[start]. One that does
// not close takes the rest of the line, which is no error in a skipped group.
func quoted(text string, start int) (kind, int) {
	i := start + 1
	for ; i < len(text) && text[i] != '\n'; i++ {
		switch {
		case text[i] == '\\' && i+1 < len(text) && text[i+1] != '\n':
			i++
		case text[i] == text[start] && text[i] == '"':
			return stringLiteral, i + 1
		case text[i] == text[start]:
			return character, i + 1
		}
	}
	return punctuator, i
}
