// Package markdown takes the project's pages apart, for tests that hold them to the code.
package markdown

import "strings"

// Block is a fenced block of code.
type Block struct {
	Language, Code string
	// Lead is the text since the previous block.
	Lead string
}

// Split returns a page's blocks, and all the text around them.
func Split(page string) (blocks []Block, text string) {
	var lead, all strings.Builder
	var open *Block
	for line := range strings.Lines(page) {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence && open == nil:
			open = &Block{Language: language, Lead: lead.String()}
			lead.Reset()
		case isFence:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.Code += line
		default:
			lead.WriteString(line)
			all.WriteString(line)
		}
	}
	return blocks, all.String()
}
