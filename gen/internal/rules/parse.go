package rules

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// MaxSize bounds a rules file.
const MaxSize = 4 << 20

// Parse reads and checks a rules file. Errors begin with name and a line.
func Parse(name string, data []byte) (*File, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB for a rules file", name, MaxSize>>20)
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return nil, fmt.Errorf("%s: the file is UTF-16; save it as UTF-8", name)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))

	// The version comes first, as another format may have other keys.
	var head struct {
		Format int `toml:"format"`
	}
	f := &File{name: name, lines: map[string]int{}}
	if err := toml.Unmarshal(data, &head); err != nil {
		return nil, f.decodeError(data, err)
	}
	keys := f.index(data)
	if head.Format > Format {
		return nil, f.Error(Key{"format"}, fmt.Sprintf("rules format %d needs a newer genverbs; this one reads up to %d", head.Format, Format))
	}
	for _, key := range keys {
		if err := f.checkKey(key); err != nil {
			return nil, err
		}
	}
	if err := toml.Unmarshal(data, f); err != nil {
		return nil, f.decodeError(data, err)
	}
	f.Dir, f.File = cmp.Or(f.Dir, "."), cmp.Or(f.File, f.Package)
	if err := f.check(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) decodeError(data []byte, err error) error {
	decode, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	line, column := decode.Position()
	problem := strings.TrimPrefix(decode.Error(), "toml: ")
	// The decoder would name only the first byte of a pasted curly quote or no-break space.
	if r := runeAt(data, line, column); r >= utf8.RuneSelf && r != utf8.RuneError {
		problem = fmt.Sprintf("unexpected character %#U; quotes and spaces must be plain ones", r)
	}
	// The decoder's own words name Go types, which mean nothing to the author.
	if key := Key(decode.Key()); strings.HasPrefix(problem, "cannot decode") && len(key) > 0 {
		if t, _ := valueType(key); t != nil {
			problem = fmt.Sprintf("%s must be %s", strings.Join(key, "."), describe(t))
		}
	}
	return fmt.Errorf("%s:%d: %s", f.name, line, problem)
}

func runeAt(data []byte, line, column int) rune {
	for text := range bytes.Lines(data) {
		if line--; line == 0 && column >= 1 && column <= len(text) {
			r, _ := utf8.DecodeRune(text[column-1:])
			return r
		}
	}
	return utf8.RuneError
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string in quotes"
	case reflect.Bool, reflect.Pointer:
		return "true or false"
	case reflect.Slice:
		return `a list of strings, like ["a", "b"]`
	case reflect.Map, reflect.Struct:
		if t.Kind() == reflect.Map && t.Elem().Kind() == reflect.String {
			return `a table of strings, like { a = "b" }`
		}
		return "a table"
	default:
		return "a number"
	}
}

// index records the line of every key, and returns the keys in order.
func (f *File) index(data []byte) (keys []Key) {
	var newlines []int
	for i, c := range data {
		if c == '\n' {
			newlines = append(newlines, i)
		}
	}
	var visit func(parent Key, n *unstable.Node) Key
	visit = func(parent Key, n *unstable.Node) Key {
		key := slices.Clone(parent)
		for parts := n.Key(); parts.Next(); {
			key = append(key, string(parts.Node().Data))
			if joined := strings.Join(key, "\x00"); f.lines[joined] == 0 {
				before, _ := slices.BinarySearch(newlines, int(parts.Node().Raw.Offset))
				f.lines[joined] = before + 1
			}
		}
		keys = append(keys, key)
		if n.Kind == unstable.KeyValue && n.Value().Kind == unstable.InlineTable {
			for children := n.Value().Children(); children.Next(); {
				visit(key, children.Node())
			}
		}
		return key
	}
	var parser unstable.Parser
	var table Key
	for parser.Reset(data); parser.NextExpression(); {
		if n := parser.Expression(); n.Kind == unstable.KeyValue {
			visit(table, n)
		} else {
			table = visit(nil, n)
		}
	}
	return keys
}

// valueType follows key through [File]. If a part is unknown, it returns nil
// and the keys that are valid in the part's place.
func valueType(key Key) (reflect.Type, *unknownKey) {
	t := reflect.TypeFor[File]()
	for i, part := range key {
		switch t.Kind() {
		case reflect.Map:
			t = t.Elem()
		case reflect.Struct:
			valid := tomlKeys(t)
			at := slices.Index(valid, part)
			if at < 0 {
				return nil, &unknownKey{key[:i+1], valid}
			}
			t = t.Field(at).Type
		}
	}
	return t, nil
}

type unknownKey struct {
	key   Key
	valid []string
}

func tomlKeys(t reflect.Type) (keys []string) {
	for field := range t.Fields() {
		if field.IsExported() {
			keys = append(keys, field.Tag.Get("toml"))
		}
	}
	return keys
}

func (f *File) checkKey(key Key) error {
	_, unknown := valueType(key)
	if unknown == nil {
		return nil
	}
	last := unknown.key[len(unknown.key)-1]
	if len(unknown.key) > 1 && slices.Contains(tomlKeys(reflect.TypeFor[File]()), last) {
		return f.Error(unknown.key, fmt.Sprintf("the key %q belongs at the top of the file, before any [table]", last))
	}
	return f.Error(unknown.key, fmt.Sprintf("unknown key %q; the nearest valid key is %q", last, Nearest(last, unknown.valid)))
}
