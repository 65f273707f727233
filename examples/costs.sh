#!/bin/sh
# Solve a CSV of costs, write the policy, and check it with a second command.
set -e
cat > route.csv <<END
state,action,next_state,probability,cost
home,walk,work,1,30
home,bus,work,2/3,10
home,bus,home,1/3,10
END
mdpgrad solve route.csv --goal work --initial home --output policy.csv
mdpgrad certify route.csv --goal work --initial home --policy policy.csv
