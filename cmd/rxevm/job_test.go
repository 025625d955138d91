//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTestOutputDirs(t *testing.T) {
	assert.Empty(t, testOutputDirs([]string{"-test.v=true", "-test.outputdir=/out", "-test.trace="}))
	assert.Equal(t, []string{"/b1", "/cover", "/out/p", "/b2"}, testOutputDirs([]string{
		"-test.cpuprofile=p/cpu.prof", "-test.testlogfile=/b1/log", "-test.gocoverdir=/cover",
		"-test.coverprofile=/b2/c.out", "-test.outputdir=/out",
	}))
}
