package memdev

import (
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func (c *context) CreateDCT(*verbs.QPInitAttrEx, uint64) (driver.QP, error) {
	return driver.QP{}, refuse(CreateQP, syscall.EOPNOTSUPP, "the device has no DC")
}
