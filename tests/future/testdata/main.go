package main

import (
	"errors"
	"fmt"
	"syscall"

	"future/verbs"
)

func main() {
	lane := new(verbs.Lane)
	attr := &verbs.TDInitAttr{LaneWeight: 1000}
	fmt.Println("disabled:", errors.Is(verbs.TuneLane(lane, attr), syscall.EBUSY), verbs.LaneCost(lane, 4))

	lane.SetEnabled(1)
	lane.SetWeight(24)
	err := verbs.TuneLane(lane, attr)
	fmt.Println("tuned:", err, lane.Speed, lane.Enabled(), lane.Weight(), lane.Bias(), verbs.LaneCost(lane, 4))

	for _, device := range []*verbs.Device{nil, {}} {
		context, err := verbs.OpenDevice(device)
		if err != nil {
			panic(err)
		}
		err = verbs.DrainLane(context, lane)
		fmt.Println("drained:", err == nil, errors.Is(err, errors.ErrUnsupported), lane.Enabled())
	}
}
