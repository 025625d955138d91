package diff

import "iter"

// match pairs items by name: first those of new in their order, with nil where
// old has none, then those that only old has. An item named "" is left out.
func match[T any](old, new []*T, name func(*T) string) iter.Seq2[*T, *T] {
	return func(yield func(before, after *T) bool) {
		unmatched := make(map[string]*T, len(old))
		for _, before := range old {
			unmatched[name(before)] = before
		}
		for _, after := range new {
			key := name(after)
			if key != "" && !yield(unmatched[key], after) {
				return
			}
			delete(unmatched, key)
		}
		for _, before := range old {
			if key := name(before); key != "" && unmatched[key] != nil && !yield(before, nil) {
				return
			}
		}
	}
}

// own is a name for [match] that leaves out what another package declares.
func own(name, declaredBy string) string {
	if declaredBy != "" {
		return ""
	}
	return name
}
