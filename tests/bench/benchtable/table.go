package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchmath"
)

// row is a benchmark's name without its impl.
type row struct{ call, batch string }

type cell struct {
	row
	impl string
}

// table keeps rows and columns in the order they first appeared.
type table struct {
	machine string
	rows    []row
	impls   []string
	seconds map[cell][]float64
}

func readTable(r io.Reader, name string) (*table, error) {
	t := &table{seconds: map[cell][]float64{}}
	reader := benchfmt.NewReader(r, name)
	for reader.Scan() {
		switch record := reader.Result().(type) {
		case *benchfmt.SyntaxError:
			return nil, record
		case *benchfmt.Result:
			t.add(record)
		}
	}
	if err := reader.Err(); err != nil {
		return nil, err
	}
	if len(t.rows) == 0 {
		return nil, fmt.Errorf("%s: no benchmark with /impl= in its name", name)
	}
	return t, nil
}

// add takes each of a result's times. A unit such as Poll-ns/op names its row.
func (t *table) add(result *benchfmt.Result) {
	base, parts := result.Name.Parts()
	var c cell
	var variant string
	for _, part := range parts {
		switch key, value, _ := strings.Cut(string(part), "="); {
		case key == "/impl":
			c.impl = value
		case key == "/batch":
			c.batch = value
		case strings.HasPrefix(key, "/") && key != "/job" && value != "classic": // not the -GOMAXPROCS suffix, nor what the unit says
			variant += string(part)
		}
	}
	for _, value := range result.Values {
		call, timed := strings.CutSuffix(value.Unit, "sec/op")
		if c.impl == "" || !timed {
			continue
		}
		c.call = cmp.Or(strings.TrimSuffix(call, "-"), string(base)) + variant
		if !slices.Contains(t.rows, c.row) {
			t.rows = append(t.rows, c.row)
		}
		if !slices.Contains(t.impls, c.impl) {
			t.impls = append(t.impls, c.impl)
		}
		t.seconds[c] = append(t.seconds[c], value.Value)
		t.machine = fmt.Sprintf("%s/%s, %s", result.GetConfig("goos"), result.GetConfig("goarch"),
			cmp.Or(result.GetConfig("cpu"), "unknown CPU"))
	}
}

const extended = "/cq=extended"

// summarize gives what benchstat shows: the median and its 95% confidence interval.
func summarize(values []float64) benchmath.Summary {
	// A sample sorts its values, which must stay in the order of the rounds.
	return benchmath.AssumeNothing.Summary(benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds), 0.95)
}

// ratio is the median of each round's own ratio. A shared machine's speed
// drifts, and two benchmarks of one round ran within moments of each other.
func (t *table) ratio(a, b cell) (_ benchmath.Summary, measured bool) {
	ratios := make([]float64, min(len(t.seconds[a]), len(t.seconds[b])))
	if len(ratios) == 0 || a == b {
		return benchmath.Summary{}, false
	}
	for i := range ratios {
		ratios[i] = t.seconds[a][i] / t.seconds[b][i]
	}
	return summarize(ratios), true
}

func (t *table) text(r row, impl string) string {
	values := t.seconds[cell{r, impl}]
	if len(values) == 0 {
		return ""
	}
	s := summarize(values)
	text := fmt.Sprintf("%.1f ±%s", s.Center*1e9, s.PctRangeString())
	if s.Center >= 1e-6 {
		text = fmt.Sprintf("%.0f ±%s", s.Center*1e9, s.PctRangeString())
	}
	if ratio, measured := t.ratio(cell{r, impl}, cell{r, "c"}); measured {
		text += fmt.Sprintf(" (%.2f×)", ratio.Center)
	}
	return text
}

func (t *table) markdown() string {
	text := "Median ns, ± its 95% confidence interval, (ratio to C). " + t.machine + ".\n"
	first := func(r row) int { return slices.IndexFunc(t.rows, func(other row) bool { return other.call == r.call }) }
	sorted := slices.SortedStableFunc(slices.Values(t.rows), func(a, b row) int { return first(a) - first(b) })
	// Posts beside an extended CQ repeat the other rows.
	sorted = slices.DeleteFunc(sorted, func(r row) bool { return strings.HasPrefix(r.call, "Post") && strings.HasSuffix(r.call, extended) })
	// What has no batch is a latency, and gets a table to itself.
	for _, batched := range []bool{true, false} {
		rows := slices.DeleteFunc(slices.Clone(sorted), func(r row) bool { return batched == (r.batch == "") })
		if len(rows) > 0 {
			text += "\n" + grid(t.lines(rows))
		}
	}
	return text
}

// lines returns the cells of some rows, under headings and without empty columns.
func (t *table) lines(rows []row) [][]string {
	lines := make([][]string, 1+len(rows))
	column := func(heading string, text func(row) string) {
		if slices.ContainsFunc(rows, func(r row) bool { return text(r) != "" }) {
			lines[0] = append(lines[0], heading)
			for i, r := range rows {
				lines[i+1] = append(lines[i+1], text(r))
			}
		}
	}
	column("call", func(r row) string { return r.call })
	column("batch", func(r row) string { return r.batch })
	for _, impl := range t.impls {
		column(impl, func(r row) string { return t.text(r, impl) })
	}
	return lines
}

// grid aligns every column but the first to the right, under a heading.
func grid(lines [][]string) string {
	lines = slices.Insert(lines, 1, make([]string, len(lines[0])))
	for column := range lines[0] {
		width := 0
		for _, line := range lines {
			width = max(width, utf8.RuneCountInString(line[column]), 3)
		}
		lines[1][column] = strings.Repeat("-", width-1) + ":"
		if column == 0 {
			lines[1][column] = strings.Repeat("-", width)
			width = -width
		}
		for _, line := range lines {
			line[column] = fmt.Sprintf("%*s", width, line[column])
		}
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("| " + strings.Join(line, " | ") + " |\n")
	}
	return text.String()
}
