package diff

import (
	"maps"
	"path"
	"slices"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/internal/goapi"
	"github.com/genverbs/verbs/gen/model"
)

// goChanges holds the exported Go declarations that went away or changed type,
// until a change in C is found to account for each.
type goChanges map[string]goChange

type goChange struct{ old, new string }

func compareGo(old, new *model.Package, oldFiles, newFiles gen.Files) (goChanges, error) {
	before, err := readAPI(old, oldFiles)
	if err != nil {
		return nil, err
	}
	after, err := readAPI(new, newFiles)
	if err != nil {
		return nil, err
	}
	changes := goChanges{}
	for name, form := range before {
		// The members of a type that is gone need no mention of their own.
		if owner := name[:len(name)-len(path.Ext(name))]; after[name] != form && (owner == name || after[owner] != "") {
			changes[name] = goChange{form, after[name]}
		}
	}
	return changes, nil
}

func readAPI(p *model.Package, all gen.Files) (goapi.API, error) {
	files := maps.Clone(all)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return path.Dir(name) != p.Dir || path.Ext(name) != ".go" })
	return goapi.Read(files)
}

// claim charges to change whatever happened to the named Go declarations.
func (g goChanges) claim(change *Change, names ...string) {
	for _, name := range names {
		found, ok := g[name]
		if !ok {
			continue
		}
		delete(g, name)
		// A function's other forms, or a field's setter, change along with the first.
		if change.Action == ActionChanged && !change.BreaksAPI {
			if found.new == "" {
				change.Details = append(change.Details, "Go has no "+name+" any more")
			} else {
				change.differs("in Go", found.old, found.new)
			}
		}
		change.BreaksAPI = true
	}
}

// rest returns what nothing has claimed.
func (g goChanges) rest() (changes []Change) {
	for _, name := range slices.Sorted(maps.Keys(g)) {
		change := Change{Action: ActionChanged, Kind: KindGo, Name: name, GoName: name}
		if g[name].new == "" {
			change.Action = ActionRemoved
		}
		g.claim(&change, name)
		changes = append(changes, change)
	}
	return changes
}
