package parse

import (
	"bytes"
	"fmt"
	"text/scanner"
)

// budget bounds what one package's headers hold in all, before the front end
// spends kilobytes on each token and tens of them on each macro.
type budget struct {
	tokens, macros int
	counted        map[string]bool
}

// spend counts a header, once. Go's tokens are near enough to C's for that.
func (b *budget) spend(name string, text []byte) error {
	if b.counted[name] {
		return nil
	}
	var s scanner.Scanner
	s.Init(bytes.NewReader(text))
	s.Mode, s.Error = scanner.GoTokens&^scanner.ScanRawStrings, func(*scanner.Scanner, string) {}
	for previous, token := rune(0), s.Scan(); token != scanner.EOF; previous, token = token, s.Scan() {
		if previous == '#' && s.TokenText() == "define" {
			b.macros++
		}
		if b.tokens++; b.tokens > maxTokens {
			return fmt.Errorf("%s:%d: more than the limit of %d tokens in one package's headers", name, s.Line, maxTokens)
		}
		if b.macros > maxMacros {
			return fmt.Errorf("%s:%d: more than the limit of %d macros in one package's headers", name, s.Line, maxMacros)
		}
	}
	b.counted[name] = true
	return nil
}
