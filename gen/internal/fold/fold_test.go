package fold

import (
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/gen/model"
)

var (
	i32  = &model.Type{Kind: model.KindInt, Size: 4, Signed: true}
	u32  = &model.Type{Kind: model.KindInt, Size: 4}
	u64  = &model.Type{Kind: model.KindInt, Size: 8}
	char = &model.Type{Kind: model.KindChar, Size: 1}
	pair = &model.Type{Kind: model.KindRecord, Name: "pair"}

	amd64 = Target{CPU: "amd64", Records: map[string]*model.Record{"pair": {
		Size: model.PerCPU{"amd64": 16}, Align: model.PerCPU{"amd64": 8},
		Fields: []*model.Field{{Name: "second", BitOffset: model.PerCPU{"amd64": 64}}},
	}}}
)

func number(t *model.Type, value string) *model.Expr {
	return &model.Expr{Op: model.OpConst, Type: t, Value: value}
}

func apply(op model.Op, t *model.Type, args ...*model.Expr) *model.Expr {
	return &model.Expr{Op: op, Type: t, Args: args}
}

func TestArithmeticIsCs(t *testing.T) {
	for _, c := range []struct {
		t          *model.Type
		a, op, b   string
		want, note string
	}{
		{i32, "-7", "/", "2", "-3", "rounds to zero"},
		{i32, "-7", "%", "2", "-1", "has the dividend's sign"},
		{i32, "-7", ">>", "1", "-4", "keeps the sign"},
		{i32, "1", "<<", "31", "-2147483648", "reaches the sign"},
		{i32, "-2", "&", "7", "6", "is two's complement"},
		{u32, "0", "-", "1", "4294967295", "wraps"},
		{u64, "18446744073709551615", "*", "2", "18446744073709551614", "wraps"},
		{i32, "1", "/", "0", "<nil>", "is undefined"},
		{i32, "1", "%", "0", "<nil>", "is undefined"},
		{i32, "1", "<<", "32", "<nil>", "is undefined"},
		{i32, "1", ">>", "-1", "<nil>", "is undefined"},
	} {
		got := amd64.Value(apply(model.Op(c.op), c.t, number(c.t, c.a), number(c.t, c.b)))
		assert.Equal(t, c.want, got.String(), "%s %s %s %s", c.a, c.op, c.b, c.note)
	}
}

func TestWhatIsNotEvaluatedNeedNotBeConstant(t *testing.T) {
	zero, two, variable := number(i32, "0"), number(i32, "2"), &model.Expr{Op: model.OpVar, Type: i32}
	assert.Equal(t, "0", amd64.Value(apply("&&", i32, zero, variable)).String())
	assert.Equal(t, "1", amd64.Value(apply("||", i32, two, variable)).String())
	assert.Equal(t, "2", amd64.Value(apply(model.OpChoose, i32, zero, variable, two)).String())
	assert.Nil(t, amd64.Value(apply("&&", i32, two, variable)))
	assert.Nil(t, amd64.Value(apply("*", i32, variable, zero)))
}

func TestConversions(t *testing.T) {
	assert.Equal(t, "-1", amd64.Wrap(big.NewInt(255), char).String())
	assert.Equal(t, "255", Target{CPU: "arm64"}.Wrap(big.NewInt(-1), char).String())
	assert.Equal(t, "1", amd64.Wrap(big.NewInt(256), &model.Type{Kind: model.KindBool, Size: 1}).String())
	assert.Equal(t, "2018915346", amd64.Value(apply(model.OpByteSwap, u32, number(u32, "305419896"))).String())

	negated := apply(model.OpNegate, u32, number(u32, "1"))
	assert.Equal(t, "-1", amd64.Exact(negated).String())
	assert.Equal(t, "4294967295", amd64.Value(negated).String())
}

func TestMeasures(t *testing.T) {
	array := &model.Type{Kind: model.KindArray, Elem: pair, Len: 3}
	for want, e := range map[string]*model.Expr{
		"48": {Op: model.OpSizeof, Type: u64, Of: array},
		"8":  {Op: model.OpOffsetof, Type: u64, Of: pair, Name: "second"},
		"4":  {Op: model.OpAlignof, Type: u64, Of: &model.Type{Kind: model.KindArray, Elem: i32, Len: 5}},
	} {
		assert.Equal(t, want, amd64.Value(e).String())
	}
}
