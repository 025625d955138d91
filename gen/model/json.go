package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxFileSize bounds a saved model. All of rdma-core takes about 3 MiB.
const maxFileSize = 256 << 20

// WriteJSON saves m as JSON.
func (m *Model) WriteJSON(w io.Writer) error {
	saved := *m
	if saved.Format = LatestFormat; slices.ContainsFunc(m.Packages, isExtended) {
		saved.Format = ExtendedFormat
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	return encoder.Encode(&saved)
}

// isExtended reports whether p has anything that a reader of [LatestFormat] does not know.
func isExtended(p *Package) bool {
	extended := len(p.CPUs) > 0 || len(p.Includes) > 0 ||
		slices.ContainsFunc(p.Constants, func(c *Constant) bool { return c.Type.Kind == KindFloat })
	for _, f := range p.Functions {
		extended = extended || f.Linkage == LinkageMember || slices.ContainsFunc(f.Params, func(p *Param) bool { return p.Kept })
		Walk(f.Body, nil, func(e *Expr) {
			extended = extended || slices.Contains([]Op{OpLeadingZeros, OpTrailingZeros, OpCountOnes, OpNeed}, e.Op)
		})
	}
	return extended
}

// ReadJSON loads and validates a saved model. Errors call it by name.
func ReadJSON(name string, r io.Reader) (*Model, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB for a model", name, maxFileSize>>20)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))

	// The version comes first, as another format may not fit these types.
	var head struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, jsonError(name, data, err)
	}
	switch {
	case head.Format < Format:
		return nil, fmt.Errorf("%s: not a saved model: it has no format version", name)
	case head.Format > ExtendedFormat:
		return nil, fmt.Errorf("%s: model format %d needs a newer genverbs; this one reads up to %d", name, head.Format, ExtendedFormat)
	}

	m := new(Model)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(m); err != nil {
		return nil, jsonError(name, data, err)
	}
	if err := m.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

func jsonError(name string, data []byte, err error) error {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mismatch.Offset
	} else {
		return fmt.Errorf("%s: not a saved model: %w", name, err)
	}
	line := 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n"))
	return fmt.Errorf("%s:%d: not a saved model: %w", name, line, err)
}
