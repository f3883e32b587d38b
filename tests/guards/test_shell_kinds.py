"""Kinds of destructive command, each beside harmless ones that look like it. Nothing here is ever run."""

import pytest

from wardn.guards.shell import classify_command

DESTRUCTIVE = """
drizzle-kit push --force
npx drizzle-kit@latest push --config d.ts --force
pnpm drizzle-kit push:pg --force
npm run db:push -- --force
npx typeorm schema:sync -d src/db.ts
php bin/console doctrine:schema:update --force
npx mikro-orm schema:update --run
atlas schema apply -u $URL --to file://schema.hcl --auto-approve
skeema push --allow-unsafe
psqldef app --enable-drop < schema.sql
adb shell pm clear com.example.app
adb -s emulator-5554 shell "pm clear com.example.app"
adb shell cmd package uninstall com.example.app
adb uninstall com.example.app
adb shell run-as com.example.app rm -r databases
adb shell recovery --wipe_data
fastboot -w
fastboot erase userdata
emulator -avd Pixel -wipe-data
xcrun simctl erase all
xcrun simctl uninstall booted com.example.app
esptool.py --chip esp32 --port /dev/ttyUSB0 erase_flash
ykman fido reset
python -c "requests.delete(u)"
python -c "import httpx; httpx.Client().delete(u)"
python -c "s.delete('https://api.example.test/users/1')"
python -c "urlopen(Request(u, method='DELETE'))"
python -c "boto3.client('s3').delete_object(Bucket=b, Key=k)"
python -c "bucket.objects.filter(Prefix=p).delete()"
node -e "fetch(u, {method: 'DELETE'})"
node -e "axios.delete(u)"
node -e "prisma.user.deleteMany()"
ruby -e 'http.request(Net::HTTP::Delete.new(u))'
php -r 'curl_setopt($c, CURLOPT_CUSTOMREQUEST, "DELETE");'
npm create vite@latest . -- --overwrite
npm init vue@latest app -- --force
pnpm create vite . --template react --overwrite
yarn create vite . --overwrite
bun create vite . --force
npx create-vite@latest . --overwrite
npx --yes @scope/create-app . --force
npx nuxi@latest init . --force
npx degit user/repo --force
rails new . --force
laravel new app --force
cookiecutter gh:a/b --overwrite-if-exists
dotnet new webapi --force
echo x | crontab -
printf '%s\\n' "$job" | crontab
crontab -l; echo x | sudo crontab -u root -
crontab <(echo x)
crontab jobs.txt
crontab -l; sudo crontab -u www ./jobs
echo x > jobs; crontab jobs
git diff | git apply -R
git diff HEAD -- src | git apply --reverse -
git diff | patch -p1 -R
git apply -R <(git diff)
svn diff | patch -R -p0
git diff -R | git apply
python -c "import requests as r; r.delete(url)"
node -e "octokit.repos.delete({owner, repo})"
npx @angular/cli new app --force
adb shell am broadcast -a android.intent.action.FACTORY_RESET
echo 'set -e' > a.sh; echo 'rm -rf src' >> a.sh; bash a.sh
"""
HARMLESS = """
drizzle-kit push
drizzle-kit generate --force
npm run build -- --force
npx typeorm migration:run
atlas schema apply --dry-run --auto-approve
adb devices
adb shell pm list packages
adb logcat -c
adb uninstall -k com.example.app
xcrun simctl list
fastboot devices
python -c "requests.get(u)"
python -c "print(np.delete(a, 1))"
python -c "print('requests.delete(u)')"
node -e "const m = new Map(); m.delete('a'); params.delete(key)"
npm create vite@latest app -- --template react
npm init -y
npm init --force
npx create-next-app@latest web --yes
rails new blog
(crontab -l; echo x) | crontab -
crontab -l | grep -v old | crontab -
crontab -l > jobs; echo x >> jobs; crontab jobs
crontab -T jobs.txt
git apply -R fix.patch
git diff > wip.patch && git apply -R wip.patch
git diff --cached | git apply -R --cached
git diff | git apply -R --check
git diff | ssh host git apply
git show abc123 | git apply -R
"""


@pytest.mark.parametrize("command", DESTRUCTIVE.strip().splitlines())
def test_destructive(command):
    assert classify_command(command).effect == "destructive"


@pytest.mark.parametrize("command", HARMLESS.strip().splitlines())
def test_harmless(command):
    assert classify_command(command).effect != "destructive"
