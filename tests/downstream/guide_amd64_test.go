//go:build linux

package downstream

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/internal/testenv"
)

func TestTheGuideInMemoryAndInTheVM(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "qemu-system-x86_64")
	d, output := follow(t, "guide.md", "\n## Which layer")
	assert.Contains(t, output, "hello, gopher")
	assert.Empty(t, d.Run("gofmt", "-l", "."))
}
