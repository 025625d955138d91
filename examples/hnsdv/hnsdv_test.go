package hnsdv_test

import (
	"errors"
	"testing"

	"example.com/hnsdv"
	"github.com/genverbs/verbs"
)

// The binding takes and returns the root package's types.
var _ func(*verbs.Context, *verbs.QPInitAttrEx, *hnsdv.QPInitAttr) (*verbs.QP, error) = hnsdv.CreateQP

func TestIsSupported(t *testing.T) {
	// A provider keeps its own members after the public ones.
	var other struct {
		verbs.Device
		_ [256]byte
	}
	supported, err := hnsdv.IsSupported(&other.Device)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	if supported || err != nil {
		t.Errorf("IsSupported of another provider's device = %v, %v", supported, err)
	}
}
