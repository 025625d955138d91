package devices

import "testing"

func TestList(t *testing.T) {
	if devices, err := list(); len(devices) != 1 {
		t.Fatal(devices, err)
	}
}
