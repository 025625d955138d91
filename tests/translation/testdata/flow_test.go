package odd

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestControlFlow(t *testing.T) {
	arguments := []int32{-70000, -129, -3, -2, -1, 0, 1, 2, 3, 4, 5, 7, 9, 16, 127, 200, 255, 256, 70001}
	for name, translated := range map[string]func(a, b int32) int64{
		"loops": Loops, "switches": Switches, "jumps": Jumps, "effects": Effects,
		"members": Members, "pointers": Pointers, "errnos": Errnos, "names": Names,
	} {
		for _, a := range arguments {
			for _, b := range arguments {
				want, err := ByGCC(name, a, b)
				require.NoError(t, err)
				require.Equal(t, want, translated(a, b), "%s(%d, %d)", name, a, b)
			}
		}
	}
}
