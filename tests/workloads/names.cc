// C++ names that collide if they are cut at the first parenthesis or bracket.
#include "truth.h"

namespace shop {
template <typename T> struct Till {
	FRAME void operator()(T) { idle_for(50 * MS); }
};
} // namespace shop

namespace {
FRAME void serve()
{
	shop::Till<int>()(1);
	shop::Till<double>()(1);
}
} // namespace

int main()
{
	serve();
}
