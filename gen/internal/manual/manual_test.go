package manual

import (
	"bytes"
	"compress/gzip"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
)

var (
	integer = &model.Type{Kind: model.KindInt, Size: 4, Signed: true}
	pointer = &model.Type{Kind: model.KindPointer, Elem: integer}
)

func TestEachWayToSayAConvention(t *testing.T) {
	for _, c := range []struct {
		result *model.Type
		says   string
		want   model.Convention
	}{
		{integer, "It returns 0 on success, or the value of errno on failure.", model.ConventionErrno},
		{integer, "On success it returns 0. On failure it returns\n.BR \\-errno .", model.ConventionErrno},
		{integer, "Gives 0 on success, or \\-1 on error. In that case errno is set.", model.ConventionMinusOne},
		{integer, "Gives a descriptor, or \\fB\\-1\\fR with errno set.", model.ConventionValue},
		{integer, "Gives the number of jobs, or -EINVAL.", model.ConventionCount},
		{integer, "Gives the number of jobs, or a negative value on failure.", model.ConventionCountOrCode},
		{integer, "Gives 0 on success and non-zero on failure.", model.ConventionCode},
		{integer, "Gives the number of jobs.", ""},
		{integer, "Gives -1 on failure.", ""},
		{pointer, "Gives a job, or NULL if the call fails.", model.ConventionNull},
		{pointer, "Gives the next job, or NULL at the end.", ""},
		{pointer, "Gives the value that was set. Otherwise it gives NULL.", ""},
	} {
		dir := fstest.MapFS{"acme_run.3": {Data: []byte(".SH \"RETURN VALUE\"\n" + c.says + "\n.SH NOTES\nIt returns -1 on Sundays.\n")}}
		assert.Equal(t, c.want, Conventions([]*model.Function{{Name: "acme_run", Result: c.result}}, dir)["acme_run"].Errors, c.says)
	}
}

func TestAPageForSeveralFunctions(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte("# NAME\r\nacme_open, acme_close, acme_count - jobs\r\n# RETURN VALUE\r\n*acme_open()* gives NULL on failure.\r\n\r\n" +
		"**acme_close** returns 0 on success. Else it gives -1 and sets errno. acme_count() returns the number of jobs, or -errno.\r\n"))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	dir := fstest.MapFS{"acme_open.3.md.gz": {Data: zipped.Bytes()}, "acme_close.3.gz": {Data: []byte("not gzip")}}
	functions := []*model.Function{
		{Name: "acme_open", Result: pointer}, {Name: "acme_close", Result: integer}, {Name: "acme_count", Result: integer}, {Name: "acme_other", Result: integer},
	}
	assert.Equal(t, map[string]Finding{
		"acme_open":  {model.ConventionNull, "acme_open"},
		"acme_close": {model.ConventionMinusOne, "acme_open"},
		"acme_count": {model.ConventionCount, "acme_open"},
	}, Conventions(functions, nil, dir))
}

func TestAParameterIsNoFunction(t *testing.T) {
	dir := fstest.MapFS{"acme_set.3": {Data: []byte(".SH SYNOPSIS\n.BI \"int acme_put(int \" overwrite );\n.SH RETURN VALUE\n0 on success, or -1 and errno.\n")}}
	functions := []*model.Function{{Name: "acme_put", Result: integer}, {Name: "overwrite", Result: integer}}
	assert.Equal(t, map[string]Finding{"acme_put": {model.ConventionMinusOne, "acme_set"}}, Conventions(functions, dir))
}
