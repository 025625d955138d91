package main

import (
	"fmt"
	"syscall"

	"future/verbs"
)

func main() {
	lane := new(verbs.Lane)
	attr := &verbs.TDInitAttr{LaneWeight: 1000}
	// No rule says how the new functions fail, so they return what C does.
	status, err := verbs.TuneLane(lane, attr)
	fmt.Println("disabled:", err == nil && status == int32(syscall.EBUSY), verbs.LaneCost(lane, 4))

	lane.SetEnabled(1)
	lane.SetWeight(24)
	status, err = verbs.TuneLane(lane, attr)
	fmt.Println("tuned:", status, err, lane.Speed, lane.Enabled(), lane.Weight(), lane.Bias(), verbs.LaneCost(lane, 4))

	for _, device := range []*verbs.Device{nil, {}} {
		context, err := verbs.OpenDevice(device)
		if err != nil {
			panic(err)
		}
		status = verbs.DrainLane(context, lane)
		fmt.Println("drained:", status == 0, status == int32(syscall.EOPNOTSUPP), lane.Enabled())
	}
}
