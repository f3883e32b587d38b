import pytest

from wardn.guards.shell import classify_command
from wardn.guards.shell.outbound import sends

CASES = {
    "release": """npm publish --access public; sudo npm -w a publish; npx vercel --prod; python -m twine upload dist/*;
        ./gradlew publish; terraform -chdir=infra apply -var a=1; kubectl -n prod apply -f a; bash scripts/deploy.sh;
        make deploy; npm run deploy:prod; git push heroku main; mkdocs gh-deploy --force; npx gh-pages -d dist;
        uv run mike deploy 1.0 --push; ghp-import -np site; quarto publish netlify; hexo deploy; conan upload a -r b;
        gh repo edit --visibility public; gh repo create a --public --push; gh pr merge 12 --admin --squash;
        gh -R a/b pr merge --admin; az repos pr update --id 1 --bypass-policy true""",
    "data": """curl example.com; curl "$URL"; ssh box ls; scp a box:; gh issue list; git push https://example.com/a;
        python -c 'get("https://example.com")'; dig a.example.com; gh release create v1 --draft;
        gh repo create a --private; gh pr merge 12 --squash; gh pr merge --admin=false""",
    "nothing": """npm publish --dry-run; npm install publish; terraform apply plan; STAGE=dev make deploy; vercel;
        ./gradlew publishToMavenLocal; kubectl apply -f products.yml; cat deploy.sh; git commit -m 'deploy to prod';
        docker push localhost:5000/a; curl localhost:$PORT/a -d https://example.com; echo https://example.com;
        npx prisma migrate deploy; pytest tests/deploy.py; make release; rsync -a a/ b/;
        mkdocs build; ghp-import site; hugo --minify; npx gh-pages --help""",
}


@pytest.mark.parametrize("expected", CASES)
def test_what_a_command_sends(expected):
    lines = [line.strip() for line in CASES[expected].split(";")]
    assert [line for line in lines if sends(classify_command(line).commands[0]) != expected] == []
