/* Bounds the number of objects that have names of their own. The first to come get them, and keep them
 * until user space starts an interval. The caller merges the rest. */
#pragma once
#include "accounting/maps.h"

#define MOST_OF_KIND 2048
#define MOST_IN_GROUP 100
#define MAX_NAMED 32768
/* No object is in this group. */
#define NO_GROUP 0

DEFINE_MAP(named, MAP_HASH, F_NO_PREALLOC, MAX_NAMED, u64, u64);

/* An object that `is_slow` may pass its group's quota, and double its kind's. */
GLOBAL long admit(u64 id, u32 kind, u64 group, u32 is_slow)
{
	struct control *shared = get_control();

	if (!shared || map_lookup(&named, &id))
		return !!shared;

	u32 *of_kind = &shared->quotas.of_kind[kind % OBJECT_KINDS];
	u32 *of_group = &shared->quotas.of_group[mix(group, kind) % GROUP_SLOTS];

	if (is_slow ? *of_kind >= 2 * MOST_OF_KIND : *of_kind >= MOST_OF_KIND || *of_group >= MOST_IN_GROUP)
		return false;
	if (map_update(&named, &id, &id, UPDATE_NOEXIST))
		return !!map_lookup(&named, &id);
	*of_kind += 1;
	*of_group += group != NO_GROUP;
	return true;
}
