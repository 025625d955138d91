package probe

import (
	"go/token"
	"reflect"
	"strconv"

	"github.com/genverbs/verbs/gen/model"
)

func checkConstants(p *model.Package, exported Package, report *Report) {
	for _, e := range p.Enums {
		if e.Package != "" || !token.IsExported(e.GoName) {
			continue
		}
		if t := exported.Types[e.GoName]; int64(t.Size()) != e.GoSize || reflect.Zero(t).CanInt() != e.Signed {
			report.fail(e.Name, "%s is a %s", t, t.Kind())
		}
		report.Counts["enums"]++
	}
	for _, c := range p.Constants {
		if c.Package != "" {
			continue
		}
		v := reflect.ValueOf(exported.Values[c.GoName])
		if got, want := text(v), c.On(cpu); got != want {
			report.fail(c.Name, "is %s in Go and %s in C", got, want)
		}
		if e := p.Enum(c.Enum); e != nil && v.Type().Name() != e.GoName {
			report.fail(c.Name, "has the type %s, not %s", v.Type(), e.GoName)
		}
		report.Counts["constants"]++
	}
}

func text(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.String:
		return v.String()
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	}
	return strconv.FormatUint(word(v), 10)
}
